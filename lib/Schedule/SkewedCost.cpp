//===- SkewedCost.cpp - The time of a kernel that loads for itself --------===//
//
// An SM takes its blocks in rounds. Each fills its stages, steps at the pace of
// its slowest resource, and stores; only the SM's other blocks hide those ends.
//
// Rates are the card's. The constants serve several cards, and so are in cycles
// wherever an SM decides them.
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
  Estimator(const GemmSpec &gemm, int64_t m, const Schedule &schedule,
            const SkewedConstants &fit)
      : Work(gemm, m, schedule, fit.work), fit(fit) {}
  double estimateLaunch() const;

private:
  /// With so many blocks on the SM.
  double countRound(double sharing) const;
  double countStep(double sharing) const;
  double countEpilogue(double sharing) const;

  const SkewedConstants &fit;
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
  double copies = fit.copyCyclesPerByte * stepBytes +
                  fit.copyCyclesPerWarp * schedule.countWarps();
  // What a lone warp takes, waiting for each result.
  double fragment = fit.warpCyclesPerInstruction * decoding +
                    fit.warpCyclesPerColumn * width +
                    fit.warpPromotionCyclesPerColumn * promotions * width;
  double chain =
      fit.warpStepCycles +
      fit.warpCyclesPerSerialLoad * std::min(serialLoads, fit.mostSerialLoads) +
      slabsPerStep * (fit.warpSlabCycles + fragments * fragment);
  double busy = std::min(blocks, multiprocessors * sharing) / multiprocessors;
  double cache =
      stepBytes * blend(fit.portSharpness, {busy / fit.cacheBytesPerCycle,
                                            sharing / fit.portBytesPerCycle});
  double latency = fit.loadLatencyCycles / (schedule.stages - 1);
  return blend(fit.stepSharpness, {sharing * (math + copies),
                                   fit.warpFactor * chain, cache, latency});
}

double Estimator::countEpilogue(double sharing) const {
  double elements = height * width;
  double perElement = schedule.swap ? fit.swappedStoreCyclesPerOutput
                                    : fit.directStoreCyclesPerOutput;
  if (gemm.epilogue.readsRows() || schedule.storeBuffers > 0)
    perElement = fit.stagedStoreCyclesPerOutput;
  if (splits == 1)
    return sharing * elements * perElement;
  // Every block writes its sums, and the last reads them all.
  return fit.exchangeCycles +
         fit.exchangeWaitCyclesPerColumn * splits * fragments * width +
         elements * (perElement + fit.exchangeWriteCyclesPerSum * sharing +
                     fit.exchangeReadCyclesPerSum * splits);
}

double Estimator::countRound(double sharing) const {
  if (sharing == 0)
    return 0;
  return steps * countStep(sharing) + fit.roundCycles +
         fit.fillCyclesPerByte * stepBytes *
             std::min<double>(steps, schedule.stages - 1) +
         countEpilogue(sharing);
}

double Estimator::estimateLaunch() const {
  const Rates &rates = schedule.target.getRates();
  double perSm = std::ceil(blocks / multiprocessors);
  double occupancy = schedule.occupancy;
  double cycles = std::floor(perSm / occupancy) * countRound(occupancy) +
                  countRound(std::fmod(perSm, occupancy));
  double idleSms =
      fit.dramIdleSmShare * std::max(0.0, 1 - blocks / multiprocessors);
  double dram = (weightBytes + fit.rowByteShare * rowBytes) /
                rates.bytesPerMicrosecond * (fit.dramFactor + idleSms);
  return fit.startUs +
         blend(fit.launchSharpness,
               {fit.roundsFactor * cycles / rates.megahertz, dram});
}

double qgemm::estimateSkewed(const GemmSpec &gemm, int64_t m,
                             const Schedule &schedule,
                             const SkewedConstants &fit) {
  return Estimator(gemm, m, schedule, fit).estimateLaunch();
}
