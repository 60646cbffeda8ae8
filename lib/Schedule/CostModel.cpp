//===- CostModel.cpp - Predicts a kernel's time ---------------------------===//

#include "qgemm/Schedule/CostModel.h"

#include "Work.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/Tiling.h"

using namespace qgemm;

/// The spare registers below which ptxas has been seen to spill.
static int64_t countMargin(const Problem &problem, const Schedule &schedule) {
  constexpr int64_t least = 24;
  if (schedule.getArchitecture().hasTma)
    return least;
  // It keeps an address or a predicate for each of a thread's copies, and fares
  // worse once the sums take half of the most registers.
  constexpr int64_t copyBytes = 16;
  int64_t copies =
      getSharedFootprint(problem, schedule).perStage /
      (copyBytes * hardware::warpgroupThreads * schedule.warpgroups);
  int sums = countSums(problem, schedule) * schedule.getWidth() / 2;
  return least + copies * 5 / 4 + 2 * int64_t{std::max(0, sums - 128)};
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
