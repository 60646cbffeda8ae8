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
  double steps = std::ceil(countKSteps(gemm, schedule.tileK) / splits);
  double stepBytes =
      slabBytes * slabsPerStep * (schedule.tileM + weightShare * tileN);
};

} // namespace

double Estimator::countStep(double sharing) const {
  double math = slabsPerStep * countSynchronousCycles();
  double copies = 0.000901 * stepBytes + 5.67 * schedule.countWarps();
  // What a lone warp takes, waiting for each result.
  double chain =
      323.0 + 900.0 * std::min(serialLoads, 2.0) +
      slabsPerStep * (11.8 + fragments * (6.3 * decoding + 7.2 * width +
                                          0.799 * promotions * width));
  double busy = std::min(blocks, multiprocessors * sharing) / multiprocessors;
  double cache = stepBytes * blend(3.16, {busy / 36.6, sharing / 122.0});
  double latency = 1290.0 / (schedule.stages - 1);
  return blend(4.42,
               {sharing * (math + copies), 0.597 * chain, cache, latency});
}

double Estimator::countEpilogue(double sharing) const {
  double elements = height * width;
  double perElement = schedule.swap ? 0.243 : 0.521;
  if (gemm.epilogue.readsRows() || schedule.storeBuffers > 0)
    perElement = 0.0418;
  if (splits == 1)
    return sharing * elements * perElement;
  // Every block writes its sums, and the last reads them all.
  return 2190.0 + 0.88 * splits * fragments * width +
         elements * (perElement + 0.13 * sharing + 0.122 * splits);
}

double Estimator::countRound(double sharing) const {
  if (sharing == 0)
    return 0;
  return steps * countStep(sharing) + 2720.0 +
         0.0094 * stepBytes * std::min<double>(steps, schedule.stages - 1) +
         countEpilogue(sharing);
}

double Estimator::estimateLaunch() const {
  const Rates &rates = schedule.target.getRates();
  double perSm = std::ceil(blocks / multiprocessors);
  double occupancy = schedule.occupancy;
  double cycles = std::floor(perSm / occupancy) * countRound(occupancy) +
                  countRound(std::fmod(perSm, occupancy));
  double idleSms = 0.0197 * std::max(0.0, 1 - blocks / multiprocessors);
  double dram = (weightBytes + 0.322 * rowBytes) / rates.bytesPerMicrosecond *
                (1.14 + idleSms);
  return 1.86 + blend(3.4, {0.801 * cycles / rates.megahertz, dram});
}

double qgemm::estimateSkewed(const GemmSpec &gemm, int64_t m,
                             const Schedule &schedule) {
  return Estimator(gemm, m, schedule).estimateLaunch();
}
