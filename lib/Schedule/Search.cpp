//===- Search.cpp - Completes and ranks schedules -------------------------===//
//
// Decides one knob after another. A knob that the user gave has one choice; any
// other has the few that are worth trying after the knobs before it.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Schedule/Search.h"

#include "Work.h"
#include "qgemm/Schedule/Chunks.h"
#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/TileGeometry.h"

using namespace qgemm;
using namespace qgemm::hardware;
using llvm::SmallVector;

namespace {

using Choices = SmallVector<int>;

class Search {
public:
  Search(const GemmSpec &gemm, int64_t m, ScheduleAttr given,
         const Target &target)
      : gemm(gemm), m(m), given(given), target(target) {}

  llvm::Expected<std::vector<Schedule>> run();
  std::optional<TimedSchedule> runWithTile(const Schedule &shape, int tileM);

private:
  void chooseTiles();
  void chooseProduct();
  void choosePromotion();
  void chooseCluster();
  void chooseBuffers();
  void chooseStages();
  void chooseOrder();

  /// Completes a given `split_k` or `teams` by the least of the other.
  void takeFewestShares();
  int64_t countTiles() const {
    return std::llround(estimateRowTiles(gemm, m, candidate.tileM)) *
           llvm::divideCeilSigned(gemm.getPartColumns(), candidate.tileN);
  }
  /// Threads find each gathered row anew at each step, and a tall tile with a
  /// short step of narrow weights then waits for them.
  bool isGatherBound() const {
    return architecture.hasTma && gemm.topK != 0 && gemm.hasNarrowWeights() &&
           candidate.tileM > 2 * mmaRows && candidate.tileK < 128;
  }
  /// Whether the candidate is legal with its remaining knobs at their least.
  bool isLegal();
  /// The sides, in steps of `step`, that a tile of `extent` could have.
  Choices getSides(int64_t extent, int step) const;

  const GemmSpec &gemm;
  int64_t m;
  ScheduleAttr given;

  const Target &target;
  const Architecture &architecture = *target.architecture;
  int chunks = getChunks(gemm, architecture).count;
  Schedule candidate;
  std::vector<Schedule> found;
  /// Each with its index in `found`, which breaks ties.
  std::vector<std::pair<double, size_t>> times;
  Refusal furthest{-1, {}};
};

} // namespace

template <typename T>
static SmallVector<T> choose(std::optional<T> given, SmallVector<T> otherwise) {
  return given ? SmallVector<T>{*given} : std::move(otherwise);
}

static std::optional<bool> getFlag(mlir::BoolAttr flag) {
  return flag ? std::optional(flag.getValue()) : std::nullopt;
}

bool Search::isLegal() {
  std::optional<Refusal> refusal = checkSchedule(gemm, candidate);
  if (refusal && refusal->rulesMet > furthest.rulesMet)
    furthest = *refusal;
  return !refusal;
}

Choices Search::getSides(int64_t extent, int step) const {
  Choices sides;
  for (int side = step; side <= maxTileSide && side < extent + step;
       side += step) {
    // Skip a side when a shorter one needs no more tiles, unless it is round.
    if (sides.empty() || side % mmaRows == 0 ||
        llvm::divideCeil(extent, side) < llvm::divideCeil(extent, sides.back()))
      sides.push_back(side);
    if (side == 32 && isInteger(gemm.a.codes))
      step *= 2;
  }
  return sides;
}

/// No count of rows is known, so they are evenly spread up to `most`.
static Choices getRaggedSides(int64_t most, int step) {
  Choices sides{step};
  while (sides.back() < std::min<int64_t>(most, maxTileSide))
    sides.push_back(sides.back() + std::max(step, sides.back() < 32 ? 8 : 16));
  return sides;
}

void Search::takeFewestShares() {
  if (!given.getSplitK() && candidate.teams > 1)
    candidate.splitK = std::max(2, chunks / candidate.teams);
  if (!given.getTeams() && candidate.splitK > 1)
    candidate.teams = std::max(1, chunks / candidate.splitK);
}

void Search::chooseTiles() {
  for (bool swap :
       choose(getFlag(given.getSwap()), decodesWeights(gemm)
                                            ? SmallVector<bool>{true}
                                            : SmallVector<bool>{false, true})) {
    // What is given may need a tile larger than the GEMM.
    auto getLeast = [&](bool isTall) {
      return isTall ? mmaRows * given.getWarpgroups().value_or(1)
             : given.getMulticast() ? 2 * mmaColumnStep
                                    : 1;
    };
    auto list = [&](int64_t extent, bool isTall) {
      return getSides(std::max<int64_t>(extent, getLeast(isTall)),
                      isTall ? mmaRows : mmaColumnStep);
    };
    Choices ms = list(m, !swap);
    Choices ns = list(gemm.getPartColumns(), swap);
    // These need round sides, whatever the extent.
    if (gemm.moeLayout == MoeLayout::Contiguous)
      ms = {64, expertRowAlignment};
    if (gemm.moeLayout == MoeLayout::Ragged)
      ms = getRaggedSides(
          std::max<int64_t>(getLeast(!swap),
                            std::min(m, 3 * m / gemm.experts + 16)),
          swap ? mmaColumnStep : mmaRows);
    if (gemm.epilogue.readsRows())
      ns = {64, 128, 256};
    Choices ks{128, 256};
    if (countColumns(gemm, slabBytes) < ks.front())
      ks.push_back(countColumns(gemm, slabBytes));
    if (mlir::DenseI32ArrayAttr tile = given.getTile())
      std::tie(ms, ns, ks) =
          std::tuple(Choices{tile[0]}, Choices{tile[1]}, Choices{tile[2]});

    for (int tileM : ms)
      for (int tileN : ns)
        for (int tileK : ks)
          for (int warpgroups : choose(given.getWarpgroups(), {1, 2, 3, 4})) {
            candidate = Schedule::get(given, target);
            candidate.swap = swap;
            candidate.tileM = tileM;
            candidate.tileN = tileN;
            candidate.tileK = tileK;
            candidate.warpgroups = warpgroups;
            takeFewestShares();
            if (given.getTile() || !isGatherBound())
              chooseProduct();
          }
  }
}

void Search::chooseProduct() {
  Schedule start = candidate;
  // A wgmma this narrow leaves the tensor cores mostly idle, and is slow to
  // start.
  constexpr int widestSynchronous = 32;
  SmallVector<bool> kinds{architecture.hasWgmma};
  if (architecture.hasWgmma && start.swap &&
      start.getWidth() <= widestSynchronous)
    kinds.push_back(false);
  for (bool wgmma : choose(getFlag(given.getWgmma()), kinds)) {
    candidate = start;
    candidate.wgmma = wgmma;
    choosePromotion();
  }
}

void Search::choosePromotion() {
  Choices intervals{needsPromotion(gemm) ? maxPromotionInterval : 0};
  if (decodesWeights(gemm) && intervals.front() == 0 &&
      llvm::any_of(getFactors(gemm), [&](Operand operand) {
        return isPromotable(gemm, candidate, operand);
      }))
    intervals.append({maxPromotionInterval / 2, maxPromotionInterval});

  Schedule start = candidate;
  for (int interval : choose(given.getPromote(), intervals)) {
    candidate = start;
    candidate.promote = interval;
    if (isLegal())
      chooseCluster();
  }
}

void Search::chooseCluster() {
  Schedule start = candidate;
  // Splitting K gains nothing once the blocks are several times the SMs.
  constexpr int64_t mostBlocks = 600;
  int64_t tiles = countTiles();
  Choices splits{start.splitK};
  // A launch has blocks for every tile that could be live, and only ragged
  // experts leave few that are not.
  bool isWorthwhile =
      gemm.moeLayout == MoeLayout::None || gemm.moeLayout == MoeLayout::Ragged;
  for (int count : {2, 3, 4, 6, 8})
    if (isWorthwhile && count > start.splitK && count * tiles <= mostBlocks)
      splits.push_back(count);

  for (int splitK : choose(given.getSplitK(), splits)) {
    Choices teamCounts{start.teams};
    SmallVector<Multicast> multicasts{Multicast::None};
    // A pair shares a tile only where one block would not do. Ragged tiles
    // vary, and lose more by waiting for each other than they gain.
    bool mayPair = splitK == 1 && gemm.moeLayout != MoeLayout::Ragged;
    if (mayPair && gemm.getPartColumns() > start.tileN)
      multicasts.push_back(Multicast::A);
    if (mayPair && m > std::max(start.tileM, mmaRows))
      multicasts.push_back(Multicast::B);
    if (splitK > 1 && start.teams == 1 && start.getHeight() <= 2 * mmaRows &&
        (!gemm.epilogue.readsRows() || gemm.epilogue.reducesBlocks))
      teamCounts.append({2, 3, 4});

    for (int teams : choose(given.getTeams(), teamCounts))
      for (Multicast multicast : choose(given.getMulticast(), multicasts)) {
        candidate = start;
        candidate.splitK = splitK;
        candidate.teams = teams;
        candidate.multicast = multicast;
        if (isLegal())
          chooseBuffers();
      }
  }
}

void Search::chooseBuffers() {
  Schedule start = candidate;
  int width = start.getWidth();
  int stores = start.countFragments() * width / getStoreWidth(width);
  Choices buffers{0};
  if (canStageStores(gemm, architecture)) {
    for (int count : {1, 2})
      if (count < stores)
        buffers.push_back(count);
    buffers.push_back(stores);
  }
  Choices partials{1};
  if (start.promote && countSums(gemm, start) * start.tileK > start.promote)
    partials.push_back(2);

  Choices occupancies{1};
  // A GEMM that gathers follows its routing at once, and can load nothing
  // early.
  bool sharesSm = gemm.topK == 0 || !architecture.hasDependentLaunch;
  if (start.warpgroups * start.teams <= 2 && sharesSm)
    llvm::append_range(occupancies,
                       llvm::seq_inclusive(2, getMostOccupancy(architecture)));

  for (int occupancy : choose(given.getOccupancy(), occupancies))
    for (int storeBuffers : choose(given.getStoreBuffers(), buffers))
      for (int inFlight : choose(given.getPartials(), partials)) {
        candidate = start;
        candidate.occupancy = occupancy;
        candidate.storeBuffers = storeBuffers;
        candidate.partials = inFlight;
        if (isLegal())
          chooseStages();
      }
}

void Search::chooseStages() {
  SharedFootprint bytes = getSharedFootprint(gemm, candidate);
  int limit = getSharedLimit(candidate);
  // Threads that load for themselves fill every stage before they multiply.
  constexpr int mostSkewed = 8;
  int most = architecture.hasTma ? maxStages : mostSkewed;
  int apart = static_cast<int>(
      std::min<int64_t>((limit - bytes.count(0)) / bytes.perStage, most));
  int overlaid = std::max(apart, minStages);
  while (overlaid < most && bytes.countOverlaid(overlaid + 1) <= limit)
    ++overlaid;

  // A ring this deep gains nothing by the inbox's room.
  constexpr int plenty = 8;
  Choices counts;
  if (apart >= minStages)
    counts.push_back(apart);
  if (overlaid > apart && apart < plenty)
    counts.push_back(overlaid);
  for (int stages : choose(given.getStages(), counts)) {
    candidate.stages = stages;
    chooseOrder();
  }
}

void Search::chooseOrder() {
  // In one wave, all of a weight's readers come at once.
  bool isReadOnce = readsWeightsOnce(gemm, m, candidate);
  bool isOneWave = countTiles() <= target.card.multiprocessors &&
                   gemm.moeLayout == MoeLayout::None;
  candidate.stream =
      getFlag(given.getStream())
          .value_or(architecture.hasTma && (isReadOnce || isOneWave) &&
                    countRowBytes(gemm, m) <= keptCacheBytes);
  // A band of 2048 rows makes the tiles in flight roughly a square. More are
  // better while L2 holds them. Rounded down, a round M would end in a thin
  // one.
  int bandRows = gemm.k * getByteWidth(gemm.a.codes) <= 4096 ? 4096 : 2048;
  candidate.band = given.getBand().value_or(
      needsBand(gemm, m, candidate)
          ? std::min(maxBand,
                     llvm::divideCeilSigned(bandRows, candidate.getWorkRows()))
          : 1);

  candidate.deferNext = getFlag(given.getDeferNext())
                            .value_or(shouldDeferNext(gemm, m, candidate));

  times.emplace_back(estimateMicroseconds(gemm, m, candidate), found.size());
  found.push_back(candidate);
}

llvm::Expected<std::vector<Schedule>> Search::run() {
  chooseTiles();
  if (found.empty())
    return llvm::createStringError(furthest.reason);
  llvm::sort(times);
  std::vector<Schedule> ranked;
  for (size_t index : llvm::make_second_range(times))
    ranked.push_back(found[index]);
  return ranked;
}

std::optional<TimedSchedule> Search::runWithTile(const Schedule &shape,
                                                 int tileM) {
  candidate = shape;
  candidate.tileM = tileM;
  candidate.stages = given.getStages().value_or(minStages);
  chooseBuffers();
  if (found.empty())
    return std::nullopt;
  auto [time, index] = *llvm::min_element(times);
  return TimedSchedule{found[index], time};
}

std::optional<TimedSchedule>
qgemm::searchWithTile(const GemmSpec &gemm, int64_t m, ScheduleAttr given,
                      const Schedule &shape, int tileM) {
  return Search(gemm.getPacked(), m, given, shape.target)
      .runWithTile(shape, tileM);
}

llvm::Expected<std::vector<Schedule>>
qgemm::searchSchedules(const GemmSpec &gemm, int64_t m, ScheduleAttr given,
                       const Target &target) {
  return Search(gemm.getPacked(), std::max<int64_t>(m, 1), given, target).run();
}

Schedule qgemm::trimRing(const GemmSpec &gemm, ScheduleAttr given,
                         Schedule schedule) {
  if (given.getStages() || gemm.moeLayout != MoeLayout::Ragged ||
      !schedule.stream)
    return schedule;
  // L2 fetches two slabs of a row at once. Unless the ring asks for both
  // together, the second may be evicted before it is read. Tall tiles and short
  // rings need every stage.
  if (!gemm.hasNarrowWeights() && schedule.splitK == 1 &&
      schedule.tileM <= mmaRows &&
      schedule.tileK == countColumns(gemm, slabBytes) && schedule.stages > 3)
    schedule.stages -= schedule.stages % 2;
  // With more loads than DRAM needs, some SMs get more than their share, and
  // the rest decode too slowly to catch up. A GEMM that does not gather starts
  // early, and gains more by filling a deep ring as it waits.
  if (gemm.hasNarrowWeights() && gemm.topK != 0) {
    constexpr int loadingBytes = 64 << 10;
    int slotBytes = schedule.tileN * gemm.countParts() * schedule.tileK *
                    getBitWidth(gemm.b.codes) / 8;
    int loading = std::max(2, llvm::divideCeilSigned(loadingBytes, slotBytes));
    schedule.stages = std::min(schedule.stages, loading + 1);
  }
  return schedule;
}

ScheduleAttr qgemm::getOpenSchedule(mlir::MLIRContext *context) {
  return ScheduleAttr::get(context, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {},
                           {}, {}, {}, {});
}
