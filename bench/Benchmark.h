//===- Benchmark.h - The two ways to time a list of trials ------*- C++ -*-===//
//
// Both print a line of CSV to standard output as each trial ends.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BENCH_BENCHMARK_H
#define QGEMM_BENCH_BENCHMARK_H

#include "Suite.h"

#include "llvm/ADT/ArrayRef.h"

namespace qgemm::bench {

/// Times each trial thoroughly, beside cuBLAS, and against cuBLASLt where that
/// computes the same. Returns the whole CSV, or fails at the end if any trial
/// did.
llvm::Expected<std::string> timeSuite(llvm::ArrayRef<Trial> trials);

/// Replaces each product that has no schedule by the `top` best ranked.
llvm::Expected<std::vector<Trial>> expandTrials(llvm::ArrayRef<Trial> trials,
                                                size_t top);

inline constexpr llvm::StringLiteral sweepHeader =
    "scheme,m,n,k,groups,rank,schedule,us,rel_err,note\n";

struct SweepOutcome {
  /// Fewer than all if the last of them faulted or hung, which leaves the card
  /// useless to this process.
  size_t finished = 0;
  /// Kernels that compiled, but then failed.
  size_t failures = 0;
};

/// Times each trial quickly. A trial's failure goes in its line.
llvm::Expected<SweepOutcome> sweep(llvm::ArrayRef<Trial> trials);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_BENCHMARK_H
