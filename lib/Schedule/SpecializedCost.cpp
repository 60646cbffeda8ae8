//===- SpecializedCost.cpp - The time of a kernel with loading warps ------===//
//
// A launch is a start, a body that runs at the pace of its slowest resource,
// and a last tile that nothing overlaps.
//
// The constants are fitted to `qgemm-bench --sweep` on an H100.
// They are effective values: limits are blended, so each rate is above the real
// one.
//
//===----------------------------------------------------------------------===//

#include "Work.h"

#include <cmath>

using namespace qgemm;
using namespace qgemm::hardware;
using llvm::divideCeil;

/// How many clusters of each size an H100 holds, with one block on each SM.
static constexpr std::array<int, maxClusterSize + 1> residentClusters{
    0, 132, 66, 39, 30, 22, 17, 15, 15};

static constexpr double cyclesPerMicrosecond = 1980;

namespace {

/// Each estimate is in microseconds.
class Estimator : Work {
public:
  Estimator(const Problem &problem, int64_t m, const Schedule &schedule);
  double estimateLaunch() const;

private:
  /// Whether products stay in flight from one step into the next.
  bool overlapsSteps() const {
    return schedule.wgmma && schedule.promote == 0 &&
           (!decodes || fragments * slabsPerStep <= 2);
  }

  /// How many blocks share an SM. Where there is room for two, some blocks of
  /// one launch end up together.
  double getSharing() const {
    if (isDoubledUp)
      return 1.69;
    return schedule.occupancy > 1 && 2 * blocks > multiprocessors
               ? 1 + 0.0555 * (1 - blocks / multiprocessors)
               : 1;
  }

  /// The share of blocks that find room to start, and fill their rings, while
  /// the previous launch runs.
  double getEarlyShare() const {
    double room = multiprocessors * schedule.occupancy - blocks;
    return std::clamp(room / blocks, 0.0, 1.0);
  }

  /// A slab's cycles: those that one fragment takes of its SM, and those that a
  /// warpgroup takes for all of its own.
  struct Pace {
    double product;
    double warpgroup;
  };
  Pace paceSharedOperands() const;
  Pace paceDecodedOperands() const;
  double paceSynchronous() const;

  double estimateStart() const;
  double estimateSlabMath() const;
  double estimateSlab(double math) const;
  double estimateEpilogue() const;
  double estimateDram() const;

  double multiprocessors = schedule.target.card.multiprocessors;
  double waves;
  /// Blocks at work together.
  double blocks;
  bool isDoubledUp;
  bool isReadOnce;
  bool isRagged;
};

} // namespace

Estimator::Estimator(const Problem &problem, int64_t m,
                     const Schedule &schedule)
    : Work(problem, m, schedule) {
  isReadOnce = readsWeightsOnce(problem, m, schedule);
  isRagged = m % schedule.tileM != 0;
  double resident =
      std::max(1.0, std::floor(residentClusters[schedule.getClusterSize()] *
                               multiprocessors / residentClusters[1]));
  // A persistent grid leaves an SM's second place to the next launch.
  waves = std::ceil(
      items / (resident * (schedule.splitK > 1 ? schedule.occupancy : 1)));
  blocks = items / waves * schedule.getClusterSize();
  isDoubledUp = items / waves > resident;
}

Estimator::Pace Estimator::paceSharedOperands() const {
  double tensor = 2 * width;
  double promotion = promotions * (8.69 + 1.53 * width + 3.34 * scaleLoads);
  // A second partial sum hides most of that.
  if (schedule.partials > 1)
    promotion *= 0.0925;
  double issue = promotions * (126.0 + 0.522 * width + 12.5 * scaleLoads);
  double step = schedule.promote != 0
                    ? 272.0
                    : 28.1 + (schedule.occupancy > 1 ? 236.0 : 0);
  return {blend(2.57, {tensor, issue}),
          fragments * (std::max(tensor, 79.6 + 0.348 * width) + promotion) +
              step / slabsPerStep};
}

Estimator::Pace Estimator::paceDecodedOperands() const {
  double tensor = 2 * width;
  double promotion =
      promotions * (75.3 + 2.95 * width) * (schedule.partials > 1 ? 0.18 : 1);
  double issue = 25.3 + 5.03 * decoding + promotions * (22.3 + 0.976 * width) +
                 46.8 / (slabsPerStep * fragments);
  double least = getBitWidth(problem.a.codes) == 8 ? 175.0 : 137.0;
  double step = schedule.promote != 0
                    ? 9.16
                    : 295.0 + (schedule.occupancy > 1 ? 100.0 : 0);
  if (!overlapsSteps())
    step += 225.0;
  return {blend(1.81, {tensor, issue}),
          fragments *
                  (blend(1.4, {tensor, least, 13.8 * decoding}) + promotion) +
              step / slabsPerStep};
}

double Estimator::paceSynchronous() const {
  double warp =
      39.9 + 154.0 / slabsPerStep +
      fragments * (2.47 * decoding + 1.17 * width + 2.64 * promotions * width);
  return blend(1.88,
               {0.625 * getSharing() * teams * countSynchronousCycles(), warp});
}

double Estimator::estimateSlabMath() const {
  if (!schedule.wgmma)
    return paceSynchronous() / cyclesPerMicrosecond;
  Pace pace = decodes ? paceDecodedOperands() : paceSharedOperands();
  // Each product also reads both operands from shared memory.
  double product =
      0.81 * pace.product + 0.273 * (mmaRows * weightShare + width);
  double products = height / mmaRows * teams * getSharing();
  return blend(1.97, {products * product, 0.421 * pace.warpgroup}) /
         cyclesPerMicrosecond;
}

double Estimator::estimateSlab(double math) const {
  double bytes =
      slabBytes * teams *
      (schedule.tileM / (schedule.multicast == Multicast::A ? 2.0 : 1) +
       weightShare * tileN / (schedule.multicast == Multicast::B ? 2.0 : 1));
  double cache = bytes * blocks / (isReadOnce ? 8.08e7 : 1.99e7);
  double port = bytes * getSharing() / 9.05e5;
  double slotsLoading = schedule.stages - (overlapsSteps() ? 1 + 0.241 : 1);
  double latency = 0.699 / (slotsLoading * slabsPerStep);
  // A warp starts one load after another.
  double loads =
      teams * (0.0963 * serialLoads + 0.0151 * boxes + 0.0158) / slabsPerStep;
  double lockstep = schedule.multicast == Multicast::None ? 1 : 1 + 0.0113;
  // Moving bytes takes power, which lowers a busy card's clock.
  double heat =
      isReadOnce ? 1 : 1 + 0.0294 * bytes / (teams * schedule.tileM * tileN);
  return blend(2.94, {math * heat, cache, port, latency, loads}) * lockstep;
}

double Estimator::estimateEpilogue() const {
  bool isWhole = storesByWarpgroup(schedule, schedule.getWidth(),
                                   schedule.countFragments());
  double cyclesPerColumn = 16.7;
  if (problem.quantization) {
    cyclesPerColumn = 22.9;
  } else if (isWhole) {
    cyclesPerColumn = 2.96;
  } else if (schedule.storeBuffers > 0) {
    double pieces = fragments * width / getStoreWidth(schedule.getWidth());
    cyclesPerColumn =
        3.4 + 0.835 * std::max(0.0, 1 - schedule.storeBuffers / pieces);
  }
  // These write short or unaligned runs.
  if (schedule.tileN % 16 != 0)
    cyclesPerColumn *= 1.98;
  else if (schedule.tileN % 32 != 0)
    cyclesPerColumn *= 1.88;
  else if (schedule.swap)
    cyclesPerColumn *= isWhole ? 1.19 : 1.97;

  double splits = schedule.splitK;
  double cycles =
      height / mmaRows * width * cyclesPerColumn / std::min(splits, 4.0);
  if (splits > 1)
    cycles += 7.36 * splits +
              0.295 * height * width * (schedule.countShares() - 1) / splits;
  if (isDoubledUp)
    cycles *= 1.74;
  // All blocks write at once.
  double burst = blocks / splits * schedule.tileM * schedule.tileN / 1.79e7;
  return cycles / cyclesPerMicrosecond + burst;
}

double Estimator::estimateDram() const {

  // Weights that stream through L2 leave more of the rest in it.
  double rowCost = isReadOnce && schedule.stream ? 0.54 : 0.938;
  double bytes = weightBytes + rowCost * rowBytes;
  double shortRows = 0.0369 * schedule.tileN / maxTileSide;
  double crowding = schedule.occupancy > 1 && !isDoubledUp ? 0.0754 : 0;
  double idleSms = 0.187 * std::max(0.0, 1 - blocks / 118.0);
  return bytes / 3.36e6 * (1 + shortRows + crowding + idleSms);
}

double Estimator::estimateStart() const {
  double start = 0.00349 * schedule.stages + 0.715 +
                 0.869 * (1 - getEarlyShare()) + (decodes ? 0.145 : 0) +
                 (schedule.wgmma ? 0 : 0.0563);
  if (getBitWidth(problem.a.codes) == 8)
    start += 0.204;
  if (schedule.getClusterSize() > 1)
    start += schedule.multicast == Multicast::A ? 0.512 : 0.0978;
  // TMA is slow to fill rows that do not exist, and L2 to serve a line that is
  // on its way.
  return start + (isRagged ? 0.167 : 0) + (isReadOnce ? 0 : 0.195);
}

double Estimator::estimateLaunch() const {
  int steps = countKSteps(problem, schedule.tileK * schedule.teams);
  double slabs =
      slabsPerStep * static_cast<double>(divideCeil(steps, schedule.splitK));
  double math = estimateSlabMath();
  double epilogue = estimateEpilogue();
  double restart = schedule.splitK > 1 ? 4.06 : 0;
  double loops =
      waves * slabs * estimateSlab(math) + (waves - 1) * (epilogue + restart);
  double dram = estimateDram();
  double body = blend(2.81, {loops, 0.825 * dram});
  // A low band and streaming suit one tile of M. With more, weights leave L2
  // before all have read them.
  constexpr double misfit = 1.04;
  if (!isReadOnce && (schedule.band == 1 || (schedule.stream && waves > 1)))
    body *= misfit;
  // Nothing hides the last tiles' way to L2, which competes with loads.
  double drain = blocks / schedule.splitK * schedule.tileM * schedule.tileN /
                 3.24e6 * std::min(1.0, 0.962 * dram / body);
  // Launches overlap, but none outruns its bytes.
  return blend(6.61, {estimateStart() + body + 0.164 * math * slabsPerStep +
                          epilogue + drain,
                      dram});
}

double qgemm::estimateSpecialized(const Problem &problem, int64_t m,
                                  const Schedule &schedule) {
  return Estimator(problem, m, schedule).estimateLaunch();
}
