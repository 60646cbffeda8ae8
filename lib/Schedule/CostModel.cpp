//===- CostModel.cpp - Predicts a kernel's time ---------------------------===//

#include "qgemm/Schedule/CostModel.h"

#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/Tiling.h"

#include <cmath>

using namespace qgemm;
using namespace qgemm::hopper;

/// How many clusters of each size an H100 holds, with one block on each SM.
static constexpr std::array<int, maxClusterSize + 1> residentClusters{
    0, 132, 66, 39, 30, 22, 17, 15, 15};

/// A maximum that is a little higher when the two are close, since two limits
/// never overlap perfectly.
static double blend(double first, double second) {
  return std::pow(std::pow(first, 6) + std::pow(second, 6), 1.0 / 6);
}

double qgemm::estimateMicroseconds(const Problem &problem, int64_t m,
                                   const Schedule &schedule) {
  double items = llvm::divideCeil(m, schedule.getWorkRows()) *
                 llvm::divideCeil(problem.n, schedule.getWorkColumns());
  double waves = std::ceil(items / residentClusters[schedule.getClusterSize()]);
  double blocks = items / waves * schedule.getClusterSize();
  double slabs =
      llvm::divideCeil(countKSteps(problem, schedule.tileK), schedule.splitK) *
      schedule.tileK / 128.0;

  double width = schedule.getWidth();
  double fragments = schedule.countFragments();
  double mma = 4 * std::max(width / 2, 16 + width / 4);
  double promotion =
      schedule.promote ? 110 + width * (schedule.swap ? 1 : .6) : 0;
  double math = blend(mma * fragments * schedule.warpgroups,
                      (mma + promotion) * fragments + 40);
  double rows = schedule.tileM / (schedule.multicast == Multicast::A ? 2. : 1) +
                schedule.tileN / (schedule.multicast == Multicast::B ? 2. : 1);
  double feed = rows * 128 / std::min(64.0, 4600 / blocks);
  double slab = blend(math, feed) * (1 + 0.15 / schedule.stages);
  double epilogue = 300 + fragments * width * (schedule.storeBuffers ? 4 : 12) +
                    (schedule.splitK > 1 ? 800 + fragments * width * 8 : 0);
  double busy = waves * (slabs * slab + epilogue) / 1700;
  double memory = static_cast<double>(problem.n * problem.k) / 3.0e6;
  double spills = countSpareRegisters(problem, schedule) < 24 ? 2 : 1;
  return spills * blend(busy, memory) + (schedule.occupancy > 1 ? 1 : 2.5);
}
