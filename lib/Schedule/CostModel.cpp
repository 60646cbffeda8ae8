//===- CostModel.cpp - Predicts a kernel's time ---------------------------===//

#include "qgemm/Schedule/CostModel.h"

#include "Work.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/Tiling.h"

using namespace qgemm;

/// How many times a step adds partial sums to whole ones.
static int countPromotions(const Problem &problem, const Schedule &schedule) {
  if (schedule.promote == 0)
    return 0;
  int interval = std::min(schedule.promote, schedule.tileK);
  for (Operand operand : getFactors(problem))
    if (FactorTile tile = getFactorTile(problem, schedule, operand);
        tile.changesAlongK && !tile.isDecoded)
      interval = std::min(interval, tile.columnStep);
  return schedule.tileK / interval;
}

/// The spare registers below which ptxas has been seen to spill.
static int countMargin(const Problem &problem, const Schedule &schedule) {
  int margin = 24;
  if (schedule.getArchitecture().hasTma)
    return margin;
  // It keeps an address or a predicate for each of a thread's copies.
  constexpr int copyBytes = 16;
  int copies =
      static_cast<int>(getSharedFootprint(problem, schedule).perStage) /
      (copyBytes * hardware::warpgroupThreads * schedule.warpgroups);
  margin += copies * 5 / 4;
  // It fares worse once the sums take half of the most registers.
  int sums = countSums(problem, schedule) * schedule.getWidth() / 2;
  margin += (decodesWeights(problem) ? 3 : 2) * std::max(0, sums - 128);
  // It starts two later partial sums, or half of many, before it promotes the
  // first. Small ones fit in what the copies leave.
  int promotions = countPromotions(problem, schedule);
  int later = std::max(std::clamp(promotions - 1, 0, 2), promotions / 2) * sums;
  return margin + (later > 32 ? later : 0);
}

double qgemm::estimateMicroseconds(const Problem &problem, int64_t m,
                                   const Schedule &schedule) {
  // A kernel that is this short of registers may spill, so it is a last resort.
  double risk =
      countSpareRegisters(problem, schedule) < countMargin(problem, schedule)
          ? 4
          : 1;
  return risk * (schedule.getArchitecture().hasTma
                     ? estimateSpecialized
                     : estimateSkewed)(problem, m, schedule);
}
