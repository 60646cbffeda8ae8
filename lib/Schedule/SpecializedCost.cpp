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
      return 1.8;
    return schedule.occupancy > 1 && 2 * blocks > multiprocessors
               ? 1 + 0.0572 * (1 - blocks / multiprocessors)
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
  double promotion = promotions * (8.4 + 1.38 * width + 3.83 * scaleLoads);
  // A second partial sum hides most of that.
  if (schedule.partials > 1)
    promotion *= 0.109;
  double issue = promotions * (77.2 + 0.556 * width + 8.88 * scaleLoads);
  double step = schedule.promote != 0
                    ? 229.0 + (schedule.occupancy > 1 ? 30.7 : 0)
                    : 28.3 + (schedule.occupancy > 1 ? 224.0 : 0);
  // Warpgroups that share the tensor cores hide each other's promotions anyway.
  if (schedule.partials > 1 && schedule.warpgroups > 1)
    issue += 24.9;
  if (schedule.promote != 0 && schedule.getWidth() % 32 != 0)
    issue += 6.62;
  return {blend(1.77, {tensor, issue}),
          fragments * (std::max(tensor, 76.1 + 0.341 * width) + promotion) +
              step / slabsPerStep};
}

Estimator::Pace Estimator::paceDecodedOperands() const {
  double tensor = 2 * width;
  double promotion =
      promotions * (58.9 + 2.26 * width) * (schedule.partials > 1 ? 0.171 : 1);
  double issue = 27.8 + 5.9 * decoding + promotions * (17.6 + 0.749 * width) +
                 49.3 / (slabsPerStep * fragments);
  double least = getBitWidth(problem.a.codes) == 8 ? 146.0 : 97.8;
  double step = schedule.promote != 0
                    ? 8.88
                    : 239.0 + (schedule.occupancy > 1 ? 89.9 : 0);
  if (!overlapsSteps())
    step += 232.0;
  return {blend(1.76, {tensor, issue}),
          fragments *
                  (blend(1.84, {tensor, least, 14.7 * decoding}) + promotion) +
              step / slabsPerStep};
}

double Estimator::paceSynchronous() const {
  double warp =
      31.6 + 136.0 / slabsPerStep +
      fragments * (2.16 * decoding + 1.14 * width + 2.77 * promotions * width);
  return blend(1.45,
               {0.528 * getSharing() * teams * countSynchronousCycles(), warp});
}

double Estimator::estimateSlabMath() const {
  if (!schedule.wgmma)
    return paceSynchronous() / cyclesPerMicrosecond;
  Pace pace = decodes ? paceDecodedOperands() : paceSharedOperands();
  // Each product also reads both operands from shared memory.
  double product =
      0.729 * pace.product + 0.285 * (mmaRows * weightShare + width);
  double products = height / mmaRows * teams * getSharing();
  return blend(2.0, {products * product, 0.483 * pace.warpgroup}) /
         cyclesPerMicrosecond;
}

double Estimator::estimateSlab(double math) const {
  double bytes =
      slabBytes * teams *
      (schedule.tileM / (schedule.multicast == Multicast::A ? 2.0 : 1) +
       weightShare * tileN / (schedule.multicast == Multicast::B ? 2.0 : 1));
  double cache = bytes * blocks / (isReadOnce ? 3.03e7 : 2.11e7);
  double port = bytes * getSharing() / 8.79e5;
  double slotsLoading = schedule.stages - (overlapsSteps() ? 1 + 0.157 : 1);
  double latency = 0.417 / (slotsLoading * slabsPerStep);
  // A warp starts one load after another.
  double loads =
      teams * (0.0963 * serialLoads + 0.0135 * boxes + 0.0147) / slabsPerStep;
  // A pair's slot waits for both of its readers.
  if (schedule.multicast != Multicast::None)
    latency *= schedule.multicast == Multicast::A ? 1.38 : 1.57;
  // Moving bytes takes power, which lowers a busy card's clock.
  double heat =
      1 + 0.0225 * std::min(bytes / (teams * schedule.tileM * tileN), 2.5);
  return blend(2.25, {math * heat, cache, port, latency, loads});
}

double Estimator::estimateEpilogue() const {
  bool isWhole = storesByWarpgroup(schedule, schedule.getWidth(),
                                   schedule.countFragments());
  double cyclesPerColumn = 17.2;
  if (problem.quantization) {
    cyclesPerColumn = 23.0;
  } else if (isWhole) {
    cyclesPerColumn = 3.09;
  } else if (schedule.storeBuffers > 0) {
    double pieces = fragments * width / getStoreWidth(schedule.getWidth());
    cyclesPerColumn =
        3.4 + 1.11 * std::max(0.0, 1 - schedule.storeBuffers / pieces);
  }
  // These write short or unaligned runs.
  if (schedule.tileN % 16 != 0)
    cyclesPerColumn *= 1.53;
  else if (schedule.tileN % 32 != 0)
    cyclesPerColumn *= 1.97;
  else if (schedule.swap)
    cyclesPerColumn *= isWhole ? 1.51 : 1.94;

  double splits = schedule.splitK;
  double cycles =
      height / mmaRows * width * cyclesPerColumn / std::min(splits, 4.0);
  if (splits > 1)
    cycles += 7.2 * splits +
              0.294 * height * width * (schedule.countShares() - 1) / splits;
  if (isDoubledUp)
    cycles *= 1.42;
  // All blocks write at once.
  double burst = blocks / splits * schedule.tileM * schedule.tileN / 1.87e7;
  return cycles / cyclesPerMicrosecond + burst;
}

double Estimator::estimateDram() const {
  // Weights that stream through L2 leave more of the rest in it.
  double rowCost = isReadOnce && schedule.stream ? 0.453 : 0.86;
  double bytes = weightBytes + rowCost * rowBytes;
  double shortRows = 0.0268 * schedule.tileN / maxTileSide;
  double crowding = schedule.occupancy > 1 ? 0.0197 : 0;
  double idleSms = 0.149 * std::max(0.0, 1 - blocks / 118.0);
  return bytes / 3.36e6 * (1 + shortRows + crowding + idleSms);
}

double Estimator::estimateStart() const {
  double start = 0.00364 * schedule.stages + 0.599 +
                 0.308 * (1 - getEarlyShare()) + (decodes ? 0.14 : 0) +
                 (schedule.wgmma ? 0 : 0.0527);
  if (getBitWidth(problem.a.codes) == 8)
    start += 0.222;
  if (schedule.getClusterSize() > 1)
    start += schedule.multicast == Multicast::A ? 0.626 : 0.0755;
  if (schedule.occupancy > 1 && !schedule.swap)
    start += 0.0566;
  // TMA is slow to fill rows that do not exist, and L2 to serve a line that is
  // on its way.
  return start + (isRagged ? 0.218 : 0) + (isReadOnce ? 0 : 0.312);
}

double Estimator::estimateLaunch() const {
  int steps = countKSteps(problem, schedule.tileK * schedule.teams);
  double slabs =
      slabsPerStep * static_cast<double>(divideCeil(steps, schedule.splitK));
  double math = estimateSlabMath();
  double epilogue = estimateEpilogue();
  double restart = schedule.splitK > 1 ? 2.22 : 0;
  double loops =
      waves * slabs * estimateSlab(math) + (waves - 1) * (epilogue + restart);
  double dram = estimateDram();
  double body = blend(2.7, {loops, 0.799 * dram});
  // A low band and streaming suit one tile of M. With more, weights leave L2
  // before all have read them.
  constexpr double misfit = 1.04;
  if (!isReadOnce && (schedule.band == 1 || (schedule.stream && waves > 1)))
    body *= misfit;
  // What a block loads early is no part of its body; each later step waits for
  // its bytes.
  double early =
      getEarlyShare() *
      std::min(1.0, schedule.stages * slabsPerStep / (slabs * waves));
  body *= 1 - 0.0533 * early;
  double lastStep =
      0.509 * math * slabsPerStep +
      (early < 1 ? 0.0989 * dram * slabsPerStep / (slabs * waves) : 0);
  // Nothing hides the last tiles' way to L2, which competes with loads.
  double drain = blocks / schedule.splitK * schedule.tileM * schedule.tileN /
                 2.51e6 * std::min(1.0, 0.979 * dram / body);
  // Launches overlap, but none outruns its bytes.
  return blend(5.08,
               {estimateStart() + body + lastStep + epilogue + drain, dram});
}

double qgemm::estimateSpecialized(const Problem &problem, int64_t m,
                                  const Schedule &schedule) {
  return Estimator(problem, m, schedule).estimateLaunch();
}
