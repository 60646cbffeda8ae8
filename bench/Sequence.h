//===- Sequence.h - Timing kernels that feed each other ---------*- C++ -*-===//

#ifndef QGEMM_BENCH_SEQUENCE_H
#define QGEMM_BENCH_SEQUENCE_H

#include "Suite.h"

#include "qgemm/Compiler/KernelQueue.h"
#include "qgemm/Harness/Stopwatch.h"

#include "qgemm/Reference/Operands.h"

namespace qgemm::bench {

struct Stage {
  const KernelQueue::Entry &kernel;
  /// A is the output of the stage before, if there is one.
  Operands operands;
};

/// Operands for a problem with no GEMM, whose input is not yet set. A given
/// scale is 1.
llvm::Expected<Operands> makeBareOperands(const Problem &problem, int64_t m,
                                          llvm::ArrayRef<int64_t> counts);

struct SequenceTime {
  double microseconds;
  Stopwatch::Spread seconds;
  /// Of the last stage.
  double error;
  /// What the kernels must read and write.
  int64_t liveBytes;
};

/// Checks each stage on a sample, then times them together. If there is a
/// `twin`, the last stage must write the same bytes as it holds.
llvm::Expected<SequenceTime> timeSequence(Device &device,
                                          llvm::ArrayRef<Stage> stages,
                                          const DeviceOperands *twin = nullptr);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_SEQUENCE_H
