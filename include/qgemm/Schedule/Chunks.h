//===- Chunks.h - The order of a batch-invariant sum ------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_CHUNKS_H
#define QGEMM_SCHEDULE_CHUNKS_H

#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

/// Runs of K that are each summed from zero, and then added in order to +0.
struct Chunks {
  int count = 1;
  /// The values of K in each, if there are several. The last may end early.
  int length = 0;
};

/// Several only for a batch-invariant sum of floats. They depend on neither the
/// epilogue, the card nor the cost model's fit, so a layer keeps its bits.
Chunks getChunks(const GemmSpec &gemm, const Architecture &architecture);

/// A thread's registers for the totals, if a block sums chunk after chunk.
int countTotalRegisters(const GemmSpec &gemm, const Schedule &schedule);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_CHUNKS_H
