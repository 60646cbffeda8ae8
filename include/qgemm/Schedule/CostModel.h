//===- CostModel.h - Predicts a kernel's time -------------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_COSTMODEL_H
#define QGEMM_SCHEDULE_COSTMODEL_H

#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

/// The time of one launch among many on the schedule's card, with weights that
/// come from DRAM. `schedule` must be legal.
double estimateMicroseconds(const GemmSpec &gemm, int64_t m,
                            const Schedule &schedule);

/// A factor of that time. A kernel that is short of registers may spill, so it
/// is a last resort.
double estimateSpillRisk(const GemmSpec &gemm, const Schedule &schedule);

/// Whether the epilogue limits the schedule, so that it may be faster as a
/// kernel of its own. With masked or contiguous experts, tiles are many, and it
/// never was.
inline bool mayBeFasterApart(const GemmSpec &gemm) {
  return (gemm.moeLayout == MoeLayout::None ||
          gemm.moeLayout == MoeLayout::Ragged) &&
         (gemm.countParts() > 1 || gemm.epilogue.readsRows());
}

/// Whether the bare GEMM under `bare`, and then such a kernel, beat `fused`.
bool isFasterApart(const GemmSpec &gemm, int64_t m, const Schedule &fused,
                   const Schedule &bare);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_COSTMODEL_H
