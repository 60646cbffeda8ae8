//===- Cover.h - A few schedules that serve every M -------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_COVER_H
#define QGEMM_SCHEDULE_COVER_H

#include "qgemm/Schedule/Schedule.h"

#include "llvm/Support/Error.h"

namespace qgemm {

struct Cover {
  std::vector<Schedule> schedules;
  /// Ascending. Each has the most rows that it takes, and the index of its
  /// schedule.
  std::vector<std::pair<int64_t, size_t>> ranges;
};

/// At most `count` schedules that agree with `given`, and lose least by the
/// cost model over all M. If `given` allows, one has no cluster, though it may
/// take no range.
llvm::Expected<Cover> coverRows(const GemmSpec &gemm, ScheduleAttr given,
                                const Target &target, size_t count);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_COVER_H
