//===- CostModel.h - Predicts a kernel's time -------------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_COSTMODEL_H
#define QGEMM_SCHEDULE_COSTMODEL_H

#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

/// The time of one launch among many on the schedule's card, with weights that
/// come from DRAM. `schedule` must be legal.
double estimateMicroseconds(const Problem &problem, int64_t m,
                            const Schedule &schedule);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_COSTMODEL_H
