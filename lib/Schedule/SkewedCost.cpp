//===- SkewedCost.cpp - The time of a kernel that loads for itself --------===//
//
// An SM takes its blocks in rounds. Each fills its stages, steps at the pace of
// its slowest resource, and stores; only the SM's other blocks hide those ends.
//
// Rates are the card's. The constants are fitted to `qgemm-bench --sweep` of
// sm_80 kernels on an H100, and so are in cycles wherever an SM decides them.
//
//===----------------------------------------------------------------------===//

#include "Work.h"

#include <cmath>

using namespace qgemm;
using namespace qgemm::hardware;

namespace {

/// Each count is in cycles.
class Estimator : Work {
public:
  using Work::Work;
  double estimateLaunch() const;

private:
  /// With so many blocks on the SM.
  double countRound(double sharing) const;
  double countStep(double sharing) const;
  double countEpilogue(double sharing) const;

  double multiprocessors = schedule.target.card.multiprocessors;
  double splits = schedule.splitK;
  double blocks = items * splits;
  double steps = std::ceil(countKSteps(problem, schedule.tileK) / splits);
  double stepBytes =
      slabBytes * slabsPerStep * (schedule.tileM + weightShare * tileN);
};

} // namespace

double Estimator::countStep(double sharing) const {
  double math = slabsPerStep * countSynchronousCycles();
  double copies = 0.004 * stepBytes + 4.0 * schedule.countWarps();
  // What a lone warp takes, waiting for each result.
  double chain =
      100.0 + 900.0 * std::min(serialLoads, 2.0) +
      slabsPerStep * (60.0 + fragments * (5.0 * decoding + 3.0 * width +
                                          1.5 * promotions * width));
  double busy = std::min(blocks, multiprocessors * sharing) / multiprocessors;
  double cache = stepBytes * blend(3.0, {busy / 24.0, sharing / 50.0});
  double latency = 1400.0 / (schedule.stages - 1);
  return blend(2.5, {sharing * (math + copies), 0.6 * chain, cache, latency});
}

double Estimator::countEpilogue(double sharing) const {
  double elements = height * width;
  double perElement = schedule.swap ? 0.3 : 0.15;
  if (problem.quantization || schedule.storeBuffers > 0)
    perElement = 0.1;
  if (schedule.tileN % 16 != 0)
    perElement *= 1.5;
  if (splits == 1)
    return sharing * elements * perElement;
  // Every block writes its sums, and the last reads them all.
  return 2000.0 + 0.3 * splits * fragments * width +
         elements * (perElement + 0.1 * sharing + 0.08 * splits);
}

double Estimator::countRound(double sharing) const {
  if (sharing == 0)
    return 0;
  return steps * countStep(sharing) + 1500.0 +
         0.01 * stepBytes * std::min<double>(steps, schedule.stages - 1) +
         countEpilogue(sharing);
}

double Estimator::estimateLaunch() const {
  const Rates &rates = schedule.target.getRates();
  double perSm = std::ceil(blocks / multiprocessors);
  double occupancy = schedule.occupancy;
  double cycles = std::floor(perSm / occupancy) * countRound(occupancy) +
                  countRound(std::fmod(perSm, occupancy));
  double idleSms = 0.2 * std::max(0.0, 1 - blocks / multiprocessors);
  double dram = (weightBytes + 0.8 * rowBytes) / rates.bytesPerMicrosecond *
                (1.05 + idleSms);
  return 1.5 + blend(3.0, {1.0 * cycles / rates.megahertz, dram});
}

double qgemm::estimateSkewed(const Problem &problem, int64_t m,
                             const Schedule &schedule) {
  return Estimator(problem, m, schedule).estimateLaunch();
}
