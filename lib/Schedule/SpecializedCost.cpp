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
  Estimator(const GemmSpec &gemm, int64_t m, const Schedule &schedule);
  double estimateLaunch() const;

  /// Where all of the next launch's blocks start early, their loads hold up
  /// those that this launch has left, and DRAM then idles between the two. In a
  /// long kernel, though, SMs finish far apart, and a late launch crowds the
  /// first.
  bool shouldDeferNext() const {
    constexpr double fewestRounds = 1.5;
    constexpr double mostRounds = 3.5;
    return gemm.moeLayout == MoeLayout::None && getEarlyShare() == 1 &&
           rounds > fewestRounds && rounds <= mostRounds;
  }

private:
  /// Whether products stay in flight from one step into the next.
  bool overlapsSteps() const {
    return schedule.wgmma && schedule.promote == 0 &&
           (!decodes || fragments * slabsPerStep <= 2);
  }

  /// How much longer an SM's work takes if it has two of the launch's blocks.
  double getSharing() const { return isDoubledUp ? 1.82 : 1; }

  /// The share of blocks that find room to start, and fill their rings, while
  /// the previous launch runs.
  double getEarlyShare() const {
    return std::clamp(places / blocks - 1, 0.0, 1.0);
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

  /// What an SM receives for a slab, multicast or not.
  double getSlabBytes() const {
    return slabBytes * teams * (schedule.tileM + weightShare * tileN);
  }

  double estimateStart() const;
  double estimateSlabMath() const;
  double estimateSlab(double math) const;
  double estimateEpilogue() const;
  double estimateDram() const;
  double estimatePause() const;

  double multiprocessors = schedule.target.card.multiprocessors;
  double waves;
  /// Blocks at work together.
  double blocks;
  /// Blocks that the card has room for at once.
  double places;
  /// Of a block's share of one tile.
  double slabs;
  /// How often a block fills its ring.
  double rounds;
  /// Past M, in the last tile.
  double missingRows;
  bool isDoubledUp;
  bool isReadOnce;
  bool lacksBand;
  /// Whether a warpgroup stores its whole tile at once.
  bool isWhole = storesByWarpgroup(schedule, schedule.getWidth(),
                                   schedule.countFragments());
};

} // namespace

Estimator::Estimator(const GemmSpec &gemm, int64_t m, const Schedule &schedule)
    : Work(gemm, m, schedule) {
  isReadOnce = readsWeightsOnce(gemm, m, schedule);
  lacksBand = schedule.band == 1 && needsBand(gemm, m, schedule);
  missingRows = static_cast<double>(std::min<int64_t>(
      llvm::alignTo(m, schedule.getWorkRows()) - m, schedule.tileM));
  bool isRagged = gemm.moeLayout == MoeLayout::Ragged;
  // The next expert's rows fill a ragged tile.
  if (isRagged && m >= schedule.getWorkRows())
    missingRows = 0;
  double resident =
      std::max(1.0, std::floor(residentClusters[schedule.getClusterSize()] *
                               multiprocessors / residentClusters[1]));
  // A persistent grid leaves an SM's second place to the next launch.
  waves = items / (resident * (schedule.splitK > 1 ? schedule.occupancy : 1));
  // Ragged items vary, so the last wave is half full on average.
  waves = isRagged && waves > 2 ? waves + 0.5 : std::ceil(waves);
  blocks = items / waves * schedule.getClusterSize();
  places = resident * schedule.occupancy * schedule.getClusterSize();
  isDoubledUp = items / waves > resident;
  int steps = countKSteps(gemm, schedule.tileK * schedule.teams);
  slabs =
      slabsPerStep * static_cast<double>(divideCeil(steps, schedule.splitK));
  rounds = slabs * waves / (schedule.stages * slabsPerStep);
}

Estimator::Pace Estimator::paceSharedOperands() const {
  double tensor = 2 * width;
  double promotion = promotions * (7.98 + 2.47 * width + 6.32 * scaleLoads);
  // A second partial sum hides most of that.
  if (schedule.partials > 1)
    promotion *= 0.41;
  double issue = promotions * (106.0 + 0.315 * width + 15.9 * scaleLoads);
  double step = schedule.promote != 0
                    ? 376.0 + (schedule.occupancy > 1 ? 24.0 : 0)
                    : 27.0 + (schedule.occupancy > 1 ? 236.0 : 0);
  // Warpgroups that share the tensor cores hide each other's promotions anyway.
  if (schedule.partials > 1 && schedule.warpgroups > 1)
    issue += 42.3;
  if (schedule.promote != 0 && schedule.warpgroups > 2)
    issue += 8.62;
  if (schedule.promote != 0 && schedule.getWidth() % 32 != 0)
    issue += 2.8;
  return {blend(2.84, {tensor, issue}),
          fragments * (std::max(tensor, 120.0 + 0.527 * width) + promotion) +
              step / slabsPerStep};
}

Estimator::Pace Estimator::paceDecodedOperands() const {
  double tensor = 2 * width;
  double promotion =
      promotions * (53.1 + 5.44 * width) * (schedule.partials > 1 ? 0.131 : 1);
  double issue = 28.2 + 7.05 * decoding + promotions * (12.7 + 1.09 * width) +
                 82.6 / (slabsPerStep * fragments);
  double least = getBitWidth(gemm.a.codes) == 8 ? 314.0 : 44.7;
  double step = schedule.promote != 0
                    ? 6.92
                    : 381.0 + (schedule.occupancy > 1 ? 63.0 : 0);
  if (!overlapsSteps())
    step += 503.0;
  return {blend(2.48, {tensor, issue}),
          fragments *
                  (blend(2.15, {tensor, least, 25.2 * decoding}) + promotion) +
              step / slabsPerStep};
}

double Estimator::paceSynchronous() const {
  double warp = 26.8 + 255.0 / slabsPerStep +
                fragments * (0.878 * decoding + 0.589 * width +
                             0.727 * promotions * width);
  return blend(1.92,
               {0.717 * getSharing() * teams * countSynchronousCycles(), warp});
}

double Estimator::estimateSlabMath() const {
  if (!schedule.wgmma)
    return paceSynchronous() / cyclesPerMicrosecond;
  Pace pace = decodes ? paceDecodedOperands() : paceSharedOperands();
  // Each product also reads both operands from shared memory.
  double product =
      0.754 * pace.product + 0.324 * (mmaRows * weightShare + width);
  double products = height / mmaRows * teams * getSharing();
  return blend(2.5, {products * product, 0.414 * pace.warpgroup}) /
         cyclesPerMicrosecond;
}

double Estimator::estimateSlab(double math) const {
  double bytes =
      slabBytes * teams *
      (schedule.tileM / (schedule.multicast == Multicast::A ? 2.0 : 1) +
       weightShare * tileN / (schedule.multicast == Multicast::B ? 2.0 : 1));
  double cache = bytes * blocks / (isReadOnce ? 6.31e7 : 1.27e7);
  double port = getSlabBytes() * getSharing() / 1.20e5;
  double slotsLoading = schedule.stages - (overlapsSteps() ? 1.232 : 1);
  double latency = 0.838 / (slotsLoading * slabsPerStep);
  // A warp starts one load after another.
  double loads =
      teams * (0.0648 * serialLoads + 0.00768 * boxes + 0.00895) / slabsPerStep;
  loads += 0.000721 * teams * missingRows;
  // A pair's slot waits for both of its readers.
  if (schedule.multicast != Multicast::None)
    latency *= schedule.multicast == Multicast::A ? 1.1 : 1.13;
  // Moving bytes takes power, which lowers a busy card's clock.
  double heat =
      1 + 0.0559 * std::min(bytes / (teams * schedule.tileM * tileN), 2.0);
  return blend(6.22, {blend(4.5, {math * heat, cache, latency, loads}), port});
}

double Estimator::estimateEpilogue() const {
  double cyclesPerColumn = 18.5;
  if (gemm.epilogue.readsRows()) {
    cyclesPerColumn = 24.2;
  } else if (isWhole) {
    cyclesPerColumn = 5.54;
  } else if (schedule.storeBuffers > 0) {
    double pieces = fragments * width / getStoreWidth(schedule.getWidth());
    cyclesPerColumn =
        2.71 + 3.43 * std::max(0.0, 1 - schedule.storeBuffers / pieces);
  }
  // These write short or unaligned runs.
  if (schedule.tileN % 32 != 0)
    cyclesPerColumn *= 1.47;
  else if (schedule.swap)
    cyclesPerColumn *= isWhole ? 0.845 : 1.78;

  // An SM issues an instruction for 128 threads in each cycle.
  cyclesPerColumn += 0.5 * gemm.epilogue.instructions / parts;
  double splits = schedule.splitK;
  double cycles =
      height / mmaRows * width * cyclesPerColumn / std::min(splits, 4.0);
  if (splits > 1)
    cycles += 4.35 * splits +
              0.295 * height * width * (schedule.countShares() - 1) / splits;
  if (isDoubledUp)
    cycles *= 1.72;
  // All blocks write at once.
  double burst = blocks / splits * schedule.tileM * schedule.tileN / 2.20e7;
  return cycles / cyclesPerMicrosecond + burst;
}

double Estimator::estimateDram() const {
  // Weights that stream through L2 leave more of the rest in it.
  double rowCost = isReadOnce && schedule.stream ? 0.101 : 0.747;
  double bytes = weightBytes + rowCost * rowBytes;
  double shortRows = 0.0142 * schedule.tileN / maxTileSide;
  double crowding = schedule.occupancy > 1 ? 0.0178 : 0;
  double idleSms = 0.0537 * std::max(0.0, 1 - blocks / 184.0);
  return bytes / 3.62e6 * (1 + shortRows + crowding + idleSms);
}

/// How long DRAM idles between two launches.
double Estimator::estimatePause() const {
  double pause = slabsPerStep * getSlabBytes() / 55900.0 +
                 (schedule.getClusterSize() > 2 ? 0.132 : 0);
  // Blocks that start early hold up the last launch's loads, and then wait with
  // full rings. It is worst if only some do, since the others start empty.
  double crowding = schedule.deferNext ? 0.604 : 0.719;
  if (getEarlyShare() < 1)
    crowding = 1.36 * getEarlyShare();
  return pause + crowding * std::min(rounds, 6.98);
}

double Estimator::estimateStart() const {
  double start = 0.03 * schedule.stages + 0.0595 +
                 0.631 * (1 - getEarlyShare()) + (decodes ? 0.0491 : 0) +
                 (schedule.wgmma ? 0 : 0.033) +
                 0.046 * schedule.warpgroups * teams;
  if (getBitWidth(gemm.a.codes) == 8)
    start += 0.0695;
  if (schedule.getClusterSize() > 1)
    start += schedule.multicast == Multicast::A ? 0.85 : 0.0269;
  if (schedule.getClusterSize() > 2)
    start += schedule.getClusterSize() % 2 != 0 ? 0.593 : 0.0382;
  // A grid that fills the card waits for the last SM of the previous one.
  start += 0.395 * std::pow(blocks / places, 2.64);
  if (schedule.occupancy > 1 && !schedule.swap)
    start += 0.029;
  // TMA is slow to fill rows that do not exist, and L2 to serve a line that is
  // on its way.
  return start + (missingRows > 0 ? 0.293 : 0) + (isReadOnce ? 0 : 0.41);
}

double Estimator::estimateLaunch() const {
  double math = estimateSlabMath();
  double epilogue = estimateEpilogue();
  double restart = schedule.splitK > 1 ? 3.57 : 0;
  // A pair waits for each other's epilogues.
  if (schedule.multicast != Multicast::None)
    restart += 0.079;
  // Loads queue behind the stores of all blocks, unless those are paced.
  if (!isWhole)
    restart += blocks * schedule.tileM * schedule.tileN / 3.21e6;
  double loops =
      waves * slabs * estimateSlab(math) + (waves - 1) * (epilogue + restart);
  double dram = estimateDram();
  double body = blend(3.48, {loops, 0.996 * dram});
  // A low band and streaming suit one tile of M. With more, weights leave L2
  // before all have read them.
  constexpr double misfit = 1.04;
  if (lacksBand || (!isReadOnce && schedule.stream && waves > 1))
    body *= misfit;
  constexpr double mistimed = 1.15;
  if (schedule.deferNext != shouldDeferNext())
    body *= mistimed;
  double lastStep = 0.993 * math * slabsPerStep;
  // Nothing hides the last tiles' way to L2, which competes with loads.
  double drain = blocks / schedule.splitK * schedule.tileM * schedule.tileN /
                 1.31e6 * std::min(1.0, 0.87 * dram / body);
  // Launches overlap, but none outruns its bytes.
  return blend(10.1, {estimateStart() + body + lastStep + epilogue + drain,
                      dram + estimatePause()});
}

double qgemm::estimateSpecialized(const GemmSpec &gemm, int64_t m,
                                  const Schedule &schedule) {
  return Estimator(gemm, m, schedule).estimateLaunch();
}

bool qgemm::shouldDeferNext(const GemmSpec &gemm, int64_t m,
                            const Schedule &schedule) {
  return schedule.getArchitecture().hasDependentLaunch &&
         Estimator(gemm, m, schedule).shouldDeferNext();
}
