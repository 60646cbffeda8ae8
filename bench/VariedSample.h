//===- VariedSample.h - Schedules that differ in kind -----------*- C++ -*-===//
//
// The cost model's best schedules are often near twins, so their times cannot
// show what it underrates.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BENCH_VARIEDSAMPLE_H
#define QGEMM_BENCH_VARIEDSAMPLE_H

#include "qgemm/Compiler/Compiler.h"

namespace qgemm::bench {

struct RankedSchedule {
  /// In the cost model's ranking, from 1.
  int rank;
  std::string text;

  bool operator==(const RankedSchedule &) const = default;
};

/// At most `count` schedules, by rank: the best few, and the best of other
/// families that are estimated to come near. `seed` decides which, if those are
/// too many.
llvm::Expected<std::vector<RankedSchedule>>
sampleSchedules(const Source &source, const CompileOptions &options,
                size_t count, uint64_t seed);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_VARIEDSAMPLE_H
