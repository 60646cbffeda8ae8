//===- Sweep.h - Comparing schedules ----------------------------*- C++ -*-===//

#ifndef QGEMM_BENCH_SWEEP_H
#define QGEMM_BENCH_SWEEP_H

#include "Suite.h"

#include "llvm/ADT/ArrayRef.h"

namespace qgemm::bench {

/// Replaces each GEMM that has no schedule by the `top` best ranked, or with
/// a `seed` by a varied sample of at most as many.
llvm::Expected<std::vector<Trial>> expandTrials(llvm::ArrayRef<Trial> trials,
                                                size_t top,
                                                std::optional<uint64_t> seed);

inline constexpr llvm::StringLiteral sweepHeader =
    "scheme,m,n,k,groups,rank,schedule,us,rel_err,note,arch,capability,sms\n";

/// Prints each trial's line of CSV with no time. It needs no card.
llvm::Error listTrials(llvm::ArrayRef<Trial> trials);

struct SweepOutcome {
  /// Fewer than all if the last of them faulted or hung, which leaves the card
  /// useless to this process.
  size_t finished = 0;
  /// Kernels that compiled, but then failed.
  size_t failures = 0;
};

/// Times each trial quickly, and prints a line of CSV as it ends. A trial's
/// failure goes in its line.
llvm::Expected<SweepOutcome> sweep(llvm::ArrayRef<Trial> trials);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_SWEEP_H
