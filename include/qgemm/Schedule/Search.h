//===- Search.h - Completes and ranks schedules -----------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_SEARCH_H
#define QGEMM_SCHEDULE_SEARCH_H

#include "qgemm/Schedule/Schedule.h"

#include "llvm/Support/Error.h"

namespace qgemm {

/// A schedule that leaves out every knob.
ScheduleAttr getOpenSchedule(mlir::MLIRContext *context);

/// The legal schedules that agree with `given`, fastest first at `m` rows.
/// If there is none, the error says why.
llvm::Expected<std::vector<Schedule>> searchSchedules(const GemmSpec &gemm,
                                                      int64_t m,
                                                      ScheduleAttr given,
                                                      const Target &target);

/// Drops the stages that would slow streamed experts down, unless `given` has
/// their number. This comes last, as the cost model is fitted to full rings.
Schedule trimRing(const GemmSpec &gemm, ScheduleAttr given, Schedule schedule);

struct TimedSchedule {
  Schedule schedule;
  double microseconds;
};

/// The fastest that is like `shape`, but has `tileM` rows in a tile and may
/// differ in its buffers and its order. `shape` agrees with `given`.
std::optional<TimedSchedule> searchWithTile(const GemmSpec &gemm, int64_t m,
                                            ScheduleAttr given,
                                            const Schedule &shape, int tileM);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_SEARCH_H
