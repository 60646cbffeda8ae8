//===- SpecializedCost.cpp - The time of a kernel with loading warps ------===//
//
// A launch is a start, a body that runs at the pace of its slowest resource,
// and a last tile that nothing overlaps.
//
//===----------------------------------------------------------------------===//

#include "Work.h"
#include "qgemm/Schedule/Chunks.h"
#include "qgemm/Schedule/Legality.h"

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
  Estimator(const GemmSpec &gemm, int64_t m, const Schedule &schedule,
            const SpecializedConstants &fit);
  double estimateLaunch() const;

  /// Where all of the next launch's blocks start early, their loads hold up
  /// those that this launch has left, and DRAM then idles between the two. In a
  /// long kernel, though, SMs finish far apart, and a late launch crowds the
  /// first.
  bool shouldDeferNext() const {
    return gemm.moeLayout == MoeLayout::None && getEarlyShare() == 1 &&
           rounds > held::fewestDeferringRounds &&
           rounds <= held::mostDeferringRounds;
  }

  /// Whether the launch clusters a lone wave's blocks so that their reads of a
  /// weight merge, and the kernel gains by that. More than four seldom stay in
  /// step, nor do blocks of three warpgroups.
  bool mergesReads(int64_t m) const {
    return gemm.moeLayout == MoeLayout::None && waves == 1 &&
           schedule.getClusterSize() == 1 && schedule.occupancy == 1 &&
           schedule.promote != 0 && !schedule.swap &&
           schedule.warpgroups <= 2 && m > schedule.tileM &&
           m <= std::min(schedule.band, 4) * schedule.tileM;
  }

private:
  /// How much longer an SM's work takes if it has two of the launch's blocks.
  double getSharing() const {
    return isDoubledUp
               ? fit.doubledUpFactor + fit.doubledUpFactorPerColumn * width
               : 1;
  }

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

  const SpecializedConstants &fit;
  double multiprocessors = schedule.target.card.multiprocessors;
  double waves;
  /// Of a block's warpgroups, those that work in the last wave.
  double lastShare = 1;
  /// Of the tiles' rows, those of warpgroups that have none.
  double idleShare = 0;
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
  /// Of all tiles' columns, those that narrower loops leave out.
  double paddingShare = 0;
  /// The tiles of ragged rows that are not their expert's first, for each that
  /// is.
  double rereadShare = 0;
  bool isRagged = gemm.moeLayout == MoeLayout::Ragged;
  bool isDoubledUp;
  bool isReadOnce;
  bool lacksBand;
  /// Whether a warpgroup stores its whole tile at once.
  bool isWhole = storesByWarpgroup(schedule, schedule.getWidth(),
                                   schedule.countFragments());
};

} // namespace

/// The rows that narrowed tiles multiply, over those that whole ones would.
static double getNarrowedShare(const GemmSpec &gemm, int64_t m, int tileM) {
  auto countRows = [&](double height) {
    return height * estimateRowTiles(gemm, m, std::llround(height));
  };
  auto widths = static_cast<double>(getNarrowWidths(tileM).size() + 1);
  return std::min(1.0, countRows(tileM / widths) / countRows(tileM));
}

Estimator::Estimator(const GemmSpec &gemm, int64_t m, const Schedule &schedule,
                     const SpecializedConstants &fit)
    : Work(gemm, m, schedule, fit.work), fit(fit) {
  isReadOnce = readsWeightsOnce(gemm, m, schedule);
  lacksBand = schedule.band == 1 && needsBand(gemm, m, schedule);
  missingRows = static_cast<double>(std::min<int64_t>(
      llvm::alignTo(m, schedule.getWorkRows()) - m, schedule.tileM));
  if (isRagged)
    rereadShare = estimateRowTiles(gemm, m, schedule.getWorkRows()) /
                      estimateRowTiles(gemm, m, maxExtent) -
                  1;
  // The next expert's rows fill a ragged tile.
  if (isRagged && m >= schedule.getWorkRows())
    missingRows = 0;
  if (skipsMissingRows(gemm, schedule) && m > fewRows)
    missingRows = 0;
  if (idlesWarpgroups(gemm, schedule))
    idleShare =
        1 - static_cast<double>(
                llvm::alignTo(m, schedule.tileM / schedule.warpgroups)) /
                static_cast<double>(llvm::alignTo(m, schedule.getWorkRows()));
  if (narrowsTiles(gemm, schedule))
    paddingShare = 1 - getNarrowedShare(gemm, m, schedule.tileM);
  double resident =
      std::max(1.0, std::floor(residentClusters[schedule.getClusterSize()] *
                               multiprocessors / residentClusters[1]));
  // A persistent grid leaves an SM's second place to the next launch.
  waves = items / (resident * (schedule.splitK > 1 ? schedule.occupancy : 1));
  if (double rest = waves - std::floor(waves);
      waves > 1 && rest > 0 && rest <= 0.5 && halvesLastWave(gemm, schedule))
    lastShare = std::ceil(schedule.warpgroups / 2.0) / schedule.warpgroups;
  // Ragged items vary, so the last wave is half full on average.
  waves = isRagged && waves > 2 ? waves + 0.5 : std::ceil(waves);
  blocks =
      (lastShare < 1 ? resident : items / waves) * schedule.getClusterSize();
  places = resident * schedule.occupancy * schedule.getClusterSize();
  isDoubledUp = items / waves > resident;
  int steps = countKSteps(gemm, schedule.tileK * schedule.teams);
  slabs =
      slabsPerStep * static_cast<double>(divideCeil(steps, schedule.splitK));
  if (Chunks chunks = getChunks(gemm, schedule.getArchitecture());
      chunks.count > 1 && schedule.splitK > 1)
    slabs = chunks.length / slabColumns;
  rounds = slabs * waves / (schedule.stages * slabsPerStep);
}

Estimator::Pace Estimator::paceSharedOperands() const {
  double tensor = 2 * width;
  double promotion =
      promotions * (fit.promotionCycles + fit.promotionCyclesPerColumn * width +
                    fit.promotionCyclesPerScale * scaleLoads);
  // A second partial sum hides most of that.
  if (schedule.partials > 1)
    promotion *= fit.unhiddenPromotionShare;
  double issue =
      promotions * (fit.issueCycles + fit.issueCyclesPerColumn * width +
                    fit.issueCyclesPerScale * scaleLoads);
  double step = schedule.promote != 0 ? fit.promotedStepCycles : fit.stepCycles;
  if (schedule.occupancy > 1)
    step += schedule.promote != 0 ? fit.promotedStepOccupancyCycles
                                  : fit.stepOccupancyCycles;
  // Warpgroups that share the tensor cores hide each other's promotions anyway.
  if (schedule.partials > 1 && schedule.warpgroups > 1)
    issue += fit.secondPartialIssueCycles;
  if (schedule.promote != 0 && schedule.warpgroups > 2)
    issue += fit.thirdWarpgroupIssueCycles;
  if (schedule.promote != 0 && schedule.getWidth() % 32 != 0)
    issue += fit.oddWidthIssueCycles;
  // Each step asks whether a store is due, which only a wide product hides.
  if (schedule.promote != 0 && isWhole)
    issue += fit.pacedStoreIssueCycles *
             std::max(0.0, 1 - width / fit.pacedStoreHidingColumns) /
             (slabsPerStep * fragments);
  // A step's fence waits for all of its tokens' scales.
  if (schedule.promote != 0 && schedule.swap && !isRagged)
    issue +=
        fit.fenceIssueCyclesPerScale * scaleLoads / (slabsPerStep * fragments);
  double latency = std::max(tensor, fit.mmaLatencyCycles +
                                        fit.mmaLatencyCyclesPerColumn * width);
  // A tile that crosses blocks of scales multiplies them between its products,
  // and the test for a store then parts them from their loads.
  if (schedule.promote != 0 && !schedule.swap)
    tensor += scaleLoads * (fit.crossingCyclesPerScale +
                            (isWhole ? fit.crossingPacedCyclesPerScale : 0));
  return {blend(fit.issueSharpness, {tensor, issue}),
          fragments * (latency + promotion) + step / slabsPerStep};
}

Estimator::Pace Estimator::paceDecodedOperands() const {
  double tensor = 2 * width;
  double promotion = promotions * (fit.decodedPromotionCycles +
                                   fit.decodedPromotionCyclesPerColumn * width);
  if (schedule.partials > 1)
    promotion *= fit.decodedUnhiddenPromotionShare;
  double issue =
      fit.decodedIssueCycles + fit.decodedIssueCyclesPerInstruction * decoding +
      promotions * (fit.decodedPromotionIssueCycles +
                    fit.decodedPromotionIssueCyclesPerColumn * width) +
      fit.decodedIssueCyclesPerStep / (slabsPerStep * fragments);
  double least = getBitWidth(gemm.a.codes) == 8 ? fit.decodedLatency8BitCycles
                                                : fit.decodedLatency16BitCycles;
  double step =
      schedule.promote != 0
          ? fit.decodedPromotedStepCycles
          : fit.decodedStepCycles +
                (schedule.occupancy > 1 ? fit.decodedStepOccupancyCycles : 0);
  if (!overlapsSteps(gemm, schedule))
    step += fit.decodedStepDrainCycles;
  // Wide sums leave room to decode only half a slab ahead.
  if (schedule.promote == 0 && fragments > 1 &&
      getDecodeDepth(gemm, schedule) < slabColumns)
    issue += fit.decodedShortRunIssueCycles;
  double latency =
      blend(fit.decodedLatencySharpness,
            {tensor, least, fit.decodedLatencyCyclesPerInstruction * decoding});
  return {blend(fit.decodedIssueSharpness, {tensor, issue}),
          fragments * (latency + promotion) + step / slabsPerStep};
}

double Estimator::paceSynchronous() const {
  double warp =
      fit.warpSlabCycles + fit.warpStepCycles / slabsPerStep +
      fragments * (fit.warpCyclesPerInstruction * decoding +
                   fit.warpCyclesPerColumn * width +
                   fit.warpPromotionCyclesPerColumn * promotions * width);
  double math =
      fit.syncMathFactor * getSharing() * teams * countSynchronousCycles();
  return blend(fit.syncMathSharpness, {math, warp});
}

double Estimator::estimateSlabMath() const {
  if (!schedule.wgmma)
    return paceSynchronous() / cyclesPerMicrosecond;
  Pace pace = decodes ? paceDecodedOperands() : paceSharedOperands();
  // Each product also reads both operands from shared memory.
  double product =
      fit.productFactor * pace.product +
      fit.productCyclesPerSharedLine * (mmaRows * weightShare + width);
  double products = height / mmaRows * teams * getSharing();
  double cycles =
      blend(fit.mathSharpness,
            {products * product, fit.warpgroupFactor * pace.warpgroup});
  // No tile outruns shared memory, which TMA writes too.
  if (!decodes)
    cycles = std::max(cycles, fit.leastCyclesPerSharedLine *
                                  (products * (mmaRows + width) +
                                   getSharing() * getSlabBytes() / slabBytes));
  return cycles * std::pow(1 - paddingShare, fit.narrowingExponent) /
         cyclesPerMicrosecond;
}

double Estimator::estimateSlab(double math) const {
  double bytes =
      slabBytes * teams *
      (schedule.tileM / (schedule.multicast == Multicast::A ? 2.0 : 1) +
       weightShare * tileN / (schedule.multicast == Multicast::B ? 2.0 : 1));
  double cache =
      bytes * blocks /
      (isReadOnce ? fit.readOnceCacheBytesPerUs : fit.cacheBytesPerUs);
  double port = getSlabBytes() * getSharing() / fit.portBytesPerUs;
  // No fit may leave the shortest ring without a slot to load.
  constexpr double fewestSlots = 0.25;
  double slotsRead =
      overlapsSteps(gemm, schedule) ? fit.overlappedReadSlots : 1;
  // Warpgroups that promote take turns, so the last holds a slot for longer.
  if (schedule.promote != 0 && !decodes)
    slotsRead +=
        fit.staggeredReadSlots * (schedule.warpgroups - 1) / slabsPerStep;
  double slotsLoading = std::max(fewestSlots, schedule.stages - slotsRead);
  double latency = fit.loadLatencyUs / (slotsLoading * slabsPerStep);
  // A warp starts one load after another.
  double loads = teams *
                 (fit.loaderUsPerSerialLoad * serialLoads +
                  fit.loaderUsPerBox * boxes + fit.loaderStepUs) /
                 slabsPerStep;
  loads += fit.loaderUsPerMissingRow * teams * missingRows;
  if (gemm.topK != 0)
    loads =
        std::max(loads, fit.loaderUsPerGatheredRow * teams * schedule.tileM);
  // A pair's slot waits for both of its readers.
  if (schedule.multicast != Multicast::None)
    latency *= schedule.multicast == Multicast::A ? fit.multicastALatencyFactor
                                                  : fit.multicastBLatencyFactor;
  // Moving bytes takes power, which lowers a busy card's clock.
  double heat = 1 + fit.throttleSharePerByte *
                        std::min(bytes / (teams * schedule.tileM * tileN),
                                 fit.mostThrottlingBytes);
  heat /= 1 + fit.idleSavingFactor * idleShare;
  double slab = blend(fit.slabSharpness, {math * heat, cache, latency, loads});
  return blend(fit.portSharpness, {slab, port});
}

double Estimator::estimateEpilogue() const {
  double cyclesPerColumn = fit.directStoreCyclesPerColumn;
  if (gemm.epilogue.readsRows()) {
    cyclesPerColumn = fit.rowEpilogueCyclesPerColumn;
  } else if (isWhole) {
    cyclesPerColumn = fit.wholeStoreCyclesPerColumn;
  } else if (schedule.storeBuffers > 0) {
    double pieces = fragments * width / getStoreWidth(schedule.getWidth());
    cyclesPerColumn = fit.stagedStoreCyclesPerColumn +
                      fit.bufferWaitCyclesPerColumn *
                          std::max(0.0, 1 - schedule.storeBuffers / pieces);
  }
  // These write short or unaligned runs.
  if (schedule.tileN % 32 != 0)
    cyclesPerColumn *= fit.unalignedStoreFactor;
  else if (schedule.swap)
    cyclesPerColumn *=
        isWhole ? fit.swappedWholeStoreFactor : fit.swappedStoreFactor;

  // An SM issues an instruction for 128 threads in each cycle.
  cyclesPerColumn += 0.5 * gemm.epilogue.instructions / parts;
  double splits = schedule.splitK;
  double cycles = height / mmaRows * width * cyclesPerColumn /
                  std::min(splits, fit.mostStoringSplits);
  if (splits > 1)
    cycles += fit.exchangeCyclesPerSplit * splits +
              fit.exchangeCyclesPerSum * height * width *
                  (schedule.countShares() - 1) / splits;
  if (overlaysInbox(gemm, schedule))
    cycles += fit.exchangeMeetingCycles;
  if (isDoubledUp)
    cycles *= fit.doubledUpEpilogueFactor;
  // All blocks write at once.
  double burst =
      blocks / splits * schedule.tileM * schedule.tileN / fit.burstOutputsPerUs;
  return cycles / cyclesPerMicrosecond + burst;
}

double Estimator::estimateDram() const {
  // Weights that stream through L2 leave more of the rest in it.
  double rowCost = isReadOnce && schedule.stream ? fit.streamedRowByteShare
                                                 : fit.rowByteShare;
  double bytes =
      weightBytes * (1 + fit.raggedRereadShare * std::min(rereadShare, 1.0)) +
      rowCost * rowBytes;
  double shortRows = fit.dramWideTileShare * schedule.tileN / maxTileSide;
  double crowding = schedule.occupancy > 1 ? fit.dramOccupancyShare : 0;
  double idleSms = fit.dramIdleSmShare *
                   std::max(0.0, 1 - blocks / fit.dramSaturatingBlocks);
  // A block loads nothing while it looks for its next tile's expert.
  double searches = isRagged ? fit.raggedSearchUs * waves : 0;
  return bytes / fit.dramBytesPerUs * (1 + shortRows + crowding + idleSms) +
         searches;
}

/// How long DRAM idles between two launches.
double Estimator::estimatePause() const {
  double pause = slabsPerStep * getSlabBytes() / fit.pauseStepBytesPerUs +
                 (schedule.getClusterSize() > 2 ? fit.pauseLargeClusterUs : 0);
  // Blocks that start early hold up the last launch's loads, and then wait with
  // full rings. It is worst if only some do, since the others start empty.
  double crowding =
      schedule.deferNext ? fit.pauseDeferredUsPerRound : fit.pauseUsPerRound;
  if (getEarlyShare() < 1)
    crowding = fit.pausePartlyEarlyUsPerRound * getEarlyShare();
  // A second wave of split blocks starts with empty rings.
  if (schedule.splitK > 1 && waves > 1)
    pause += held::splitWavePauseUs;
  return pause + crowding * std::min(rounds, fit.mostPauseRounds);
}

double Estimator::estimateStart() const {
  double start = fit.startUsPerStage * schedule.stages + fit.startUs +
                 fit.startLateUs * (1 - getEarlyShare()) +
                 (decodes ? fit.startDecodingUs : 0) +
                 (schedule.wgmma ? 0 : fit.startSyncUs) +
                 fit.startUsPerWarpgroup * schedule.warpgroups * teams;
  if (getBitWidth(gemm.a.codes) == 8)
    start += fit.start8BitUs;
  if (schedule.getClusterSize() > 1)
    start += schedule.multicast == Multicast::A ? fit.startMulticastAUs
                                                : fit.startClusterUs;
  if (schedule.getClusterSize() > 2)
    start += schedule.getClusterSize() % 2 != 0 ? fit.startOddClusterUs
                                                : fit.startEvenClusterUs;
  // A grid that fills the card waits for the last SM of the previous one.
  start += fit.startFullCardUs *
           std::pow(blocks / places, fit.startFullCardExponent);
  if (schedule.occupancy > 1 && !schedule.swap)
    start += fit.startUnswappedOccupancyUs;
  // TMA is slow to fill rows that do not exist, and L2 to serve a line that is
  // on its way.
  return start + (missingRows > 0 ? fit.startMissingRowsUs : 0) +
         (isReadOnce ? 0 : fit.startRereadUs);
}

double Estimator::estimateLaunch() const {
  double math = estimateSlabMath();
  double epilogue = estimateEpilogue();
  double restart = schedule.splitK > 1 ? fit.restartSplitUs : 0;
  // A pair waits for each other's epilogues.
  if (schedule.multicast != Multicast::None)
    restart += fit.restartMulticastUs;
  if (schedule.promote != 0 && !decodes && schedule.warpgroups > 2)
    restart += fit.restartThirdWarpgroupUs;
  // Loads queue behind the stores of all blocks, unless those are paced.
  if (!isWhole)
    restart +=
        blocks * schedule.tileM * schedule.tileN / fit.restartOutputsPerUs;
  double slab = estimateSlab(math);
  double lastSlab =
      lastShare < 1
          ? estimateSlab(math * std::pow(lastShare, fit.halvingExponent))
          : slab;
  double loops =
      slabs * lastSlab + (waves - 1) * (slabs * slab + epilogue + restart);
  double dram = estimateDram();
  double body = blend(fit.bodySharpness, {loops, fit.bodyDramFactor * dram});
  if (schedule.multicast == Multicast::A && waves == 1 &&
      schedule.promote != 0 && !decodes)
    body *= held::loneWaveMulticastFactor;
  if (gemm.moeLayout == MoeLayout::Masked && isReadOnce && !decodes &&
      schedule.stages * slabsPerStep <= 3 && slabs > held::shortRingSlabs)
    body *= held::shortRingFactor;
  // A low band and streaming suit one tile of M. With more, weights leave L2
  // before all have read them.
  if (lacksBand || (!isReadOnce && schedule.stream && waves > 1))
    body *= held::misfitFactor;
  if (!isReadOnce && !schedule.stream && waves == 1 &&
      rowBytes <= keptCacheBytes)
    body *= held::unstreamedFactor;
  if (schedule.deferNext != shouldDeferNext())
    body *= held::misfitFactor;
  // Blocks that split K start anew, counts and all, for each expert's tile.
  if (isRagged && schedule.splitK > 1 && waves > 1)
    body *= held::misfitFactor;
  double lastStep = fit.lastStepFactor * math * slabsPerStep;
  // Nothing hides the last tiles' way to L2, which competes with loads.
  double drain = blocks / schedule.splitK * schedule.tileM * schedule.tileN /
                 fit.drainOutputsPerUs *
                 std::min(1.0, fit.drainDramFactor * dram / body);
  // Launches overlap, but none outruns its bytes.
  return blend(fit.launchSharpness,
               {estimateStart() + body + lastStep + epilogue + drain,
                dram + estimatePause()});
}

double qgemm::estimateSpecialized(const GemmSpec &gemm, int64_t m,
                                  const Schedule &schedule,
                                  const SpecializedConstants &fit) {
  Estimator own(gemm, m, schedule, fit);
  double time = own.estimateLaunch();
  if (!own.mergesReads(m))
    return time;
  // They read as a pair that multicasts does, and never wait for each other.
  Schedule pair = schedule;
  pair.multicast = Multicast::B;
  return held::mergedReadFactor *
         std::min(time, Estimator(gemm, m, pair, fit).estimateLaunch());
}

bool qgemm::shouldDeferNext(const GemmSpec &gemm, int64_t m,
                            const Schedule &schedule) {
  return schedule.getArchitecture().hasDependentLaunch &&
         Estimator(gemm, m, schedule, fittedConstants.specialized)
             .shouldDeferNext();
}
