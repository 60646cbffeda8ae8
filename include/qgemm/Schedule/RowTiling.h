//===- RowTiling.h - How threads share rows with no product -----*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_ROWTILING_H
#define QGEMM_SCHEDULE_ROWTILING_H

#include "qgemm/Formats/Problem.h"
#include "qgemm/Runtime/Architecture.h"

namespace qgemm {

/// The neighbours in a row that a thread takes at once.
inline constexpr int runLength = 16;
/// The longest row that a block holds whole.
inline constexpr int64_t maxWholeRow = int64_t{1} << 18;

/// Whether a scale or a sum depends on the whole of a row.
bool takesWholeRows(const Problem &problem);

/// A block's threads form rows of `lanes`. A work item is that pattern of runs,
/// `down` x `across` times.
struct RowTiling {
  int threads = 256;
  int lanes = 1;
  int down = 1;
  int across = 1;
  int occupancy = 1;

  static RowTiling choose(const Problem &problem,
                          const Architecture &architecture);

  int getHeight() const { return threads / lanes; }
  int getWidth() const { return lanes * runLength; }
};

} // namespace qgemm

#endif // QGEMM_SCHEDULE_ROWTILING_H
