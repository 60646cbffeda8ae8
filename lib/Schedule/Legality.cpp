//===- Legality.cpp - Whether a schedule can run --------------------------===//

#include "qgemm/Schedule/Legality.h"

#include "qgemm/Schedule/Chunks.h"
#include "qgemm/Schedule/RowTiling.h"
#include "qgemm/Schedule/TileGeometry.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm;
using namespace qgemm::hardware;
using llvm::alignTo;
using llvm::formatv;

bool qgemm::canStageStores(const GemmSpec &gemm,
                           const Architecture &architecture) {
  if (!architecture.hasTma && gemm.getPartColumns() % 8 != 0)
    return false;
  int alignment = gemm.epilogue.storeAlignment.value_or(
      getByteWidth(gemm.output) == 2 ? gemm.getAlignment(Operand::Out) : 0);
  return alignment >= tmaAlignment && getNShift(gemm) == 0 &&
         !gemm.reordersOutput();
}

bool qgemm::needsPromotion(const GemmSpec &gemm) {
  return (isFp8(gemm.a.codes) && !gemm.fastAccumulation) ||
         scalesPartialSums(gemm) || gemm.foldsScales();
}

/// Whether promotions could apply `operand`, and decoding it could leave f16's
/// range.
static bool needsRange(const GemmSpec &gemm, const Schedule &schedule,
                       Operand operand) {
  return gemm.a.codes == ElementType::F16 &&
         !holdsExactly(ElementType::F16, getFactorType(gemm, operand)) &&
         isPromotable(gemm, schedule, operand);
}

int64_t SharedFootprint::countOverlaid(int stages) const {
  if (inbox == 0)
    return count(stages);
  // The next swizzled tile starts on a boundary of eight rows.
  auto padded = static_cast<int64_t>(alignTo(inbox, 8 * slabBytes));
  return fixed + stages * perStage + barrierBytes +
         std::max<int64_t>(0, padded - stages * widePerStage);
}

SharedFootprint qgemm::getSharedFootprint(const GemmSpec &gemm,
                                          const Schedule &schedule) {
  constexpr int64_t warpRows = mmaRows / warpgroupWarps;
  constexpr int64_t halfBytes = 2;
  constexpr int64_t ringBytesPerSlot = 2 * int64_t{barrierBytes};
  SharedFootprint bytes;
  bytes.perStage =
      int64_t{schedule.tileK} / 8 *
      (schedule.tileM * getBitWidth(gemm.a.codes) +
       gemm.countParts() * schedule.tileN * getBitWidth(gemm.b.codes));
  bytes.fixed = epilogueStages * ringBytesPerSlot;
  for (Operand operand : getFactors(gemm)) {
    FactorTile tile = getFactorTile(gemm, schedule, operand);
    int64_t size = countTiles(gemm, operand) *
                   alignTo(int64_t{tile.entries} * tile.segments *
                               getByteWidth(getFactorType(gemm, operand)),
                           128);
    if (tile.isLoadedEachStep())
      bytes.perStage += size;
    else
      bytes.fixed += epilogueStages * size;
  }

  bytes.perStage = bytes.perStage * schedule.teams + ringBytesPerSlot;

  int width = schedule.getWidth();
  bytes.fixed += warpRows * schedule.countWarps() * schedule.teams *
                 schedule.storeBuffers * getStoreWidth(width) * halfBytes;
  if (looksUpCodes(gemm))
    bytes.fixed += sizeof(int32_t) * FragmentOrder::tableRows * warpThreads;
  if (gemm.epilogue.readsRows())
    bytes.fixed += int64_t{schedule.tileM} * schedule.tileN * halfBytes;
  bytes.fixed +=
      gemm.epilogue.reducedInputs *
      static_cast<int64_t>(alignTo(schedule.tileM * sizeof(float), 128));
  if (schedule.splitK > 1 && schedule.getArchitecture().hasClusters) {
    int64_t owned = llvm::divideCeil(
        schedule.countWarps(), gemm.epilogue.readsRows() ? 1 : schedule.splitK);
    int64_t partials =
        int64_t{schedule.countShares() - 1} * countSums(gemm, schedule);
    bytes.fixed += owned * barrierBytes;
    bytes.inbox = owned * partials * warpRows * width * 4;
    bytes.widePerStage = int64_t{schedule.teams} * width * schedule.tileK *
                         getByteWidth(gemm.a.codes);
  }
  return bytes;
}

int qgemm::getSharedLimit(const Schedule &schedule) {
  const Architecture &ofCard =
      *chooseArchitecture(schedule.target.card.capability);
  return std::min(schedule.getArchitecture().getSharedLimit(schedule.occupancy),
                  ofCard.getSharedLimit(schedule.occupancy));
}

bool qgemm::overlaysInbox(const GemmSpec &gemm, const Schedule &schedule) {
  return schedule.splitK > 1 &&
         getSharedFootprint(gemm, schedule).count(schedule.stages) >
             getSharedLimit(schedule);
}

/// Those of partial sums and of operands.
static int countRegistersInFlight(const GemmSpec &gemm,
                                  const Schedule &schedule) {
  int partials = schedule.wgmma ? schedule.partials : countSums(gemm, schedule);
  int registers = schedule.promote ? partials * schedule.getWidth() / 2 : 0;
  int operands = partials;
  if (schedule.wgmma) {
    operands = schedule.promote ? partials + 1 : 2;
  } else {
    // Two loads of the wide operand, and a step of each tall one.
    constexpr int forMatrices = 8;
    registers += forMatrices + (decodesWeights(gemm) ? 0 : 4 * operands);
  }
  constexpr int forDecoding = 6;
  if (decodesWeights(gemm))
    registers += forDecoding + operands * getDecodeDepth(gemm, schedule) *
                                   getByteWidth(gemm.a.codes) / 8;
  constexpr int forCopies = 32;
  return registers + (schedule.getArchitecture().hasTma ? 0 : forCopies);
}

/// Those that are spare, if there are `totals` more in the loop over K.
static int countSpare(const GemmSpec &gemm, const Schedule &schedule,
                      int totals) {
  int width = schedule.getWidth();
  int sum = width / 2;
  int inLoop = countRegistersInFlight(gemm, schedule) + totals;
  constexpr int forLoads = 16;
  int inEpilogue = schedule.splitK > 1 ? sum : 0;
  // ptxas loads a lone sum's shares bit by bit, unless it has many to lift.
  if (countSums(gemm, schedule) * schedule.teams == 1 &&
      (schedule.splitK == 2 || schedule.storeBuffers <= 1))
    inEpilogue = std::min(inEpilogue, forLoads);
  // An owner's sum waits for its turn, while earlier chunks are loaded and
  // added.
  if (schedule.splitK > 1 &&
      getChunks(gemm, schedule.getArchitecture()).count > 2)
    inEpilogue = 2 * sum + forLoads;
  if (schedule.splitK > 1 && !schedule.getArchitecture().hasClusters)
    inEpilogue = std::max(sum, std::min(countSums(gemm, schedule) * sum,
                                        schedule.getRegisters().consumer / 4));
  for (Operand operand : getFactors(gemm)) {
    FactorTile tile = getFactorTile(gemm, schedule, operand);
    bool alongWidth = belongsToA(operand) == schedule.swap;
    (tile.isReadEachStep() ? inLoop : inEpilogue) +=
        (tile.isReadEachStep() ? 1 : countTiles(gemm, operand)) *
        std::min(tile.runs, alongWidth ? width / 4 : 2);
    // What is decoded at once may span several groups.
    if (tile.isDecoded && !schedule.getArchitecture().hasTma &&
        tile.columnStep < getDecodeDepth(gemm, schedule))
      inLoop += 2;
    // The addresses of folded blocks stay in registers, past the first few.
    if (constexpr int fewBlocks = 8; tile.isDecoded && gemm.foldsScales())
      inLoop +=
          std::max(0, countSums(gemm, schedule) * tile.segments - fewBlocks);
    // Threads copy a row of scales in as many pieces as its length's odd part.
    // With two loops over K, each piece's addresses stay in registers.
    if (gemm.foldsScales() && !schedule.getArchitecture().hasTma &&
        tile.isBox && tile.isLoadedEachStep())
      inLoop += 3 * (tile.entries >> llvm::countr_zero<unsigned>(tile.entries));
  }
  return schedule.getRegisters().consumer - countSums(gemm, schedule) * sum -
         std::max(inLoop, inEpilogue);
}

int qgemm::countSpareRegisters(const GemmSpec &gemm, const Schedule &schedule) {
  return countSpare(gemm, schedule, countTotalRegisters(gemm, schedule));
}

bool qgemm::narrowsTiles(const GemmSpec &gemm, const Schedule &schedule) {
  // On the 64-row side, one warpgroup alone is hardly faster than two.
  if (!llvm::is_contained({MoeLayout::Ragged, MoeLayout::Masked},
                          gemm.moeLayout) ||
      !schedule.swap || !schedule.wgmma ||
      getNarrowWidths(schedule.tileM).empty())
    return false;
  // ptxas copies sums that were in flight, and serialises them if it lacks the
  // room.
  constexpr int forIndices = 24;
  return !overlapsSteps(gemm, schedule) ||
         countSpareRegisters(gemm, schedule) >=
             countSums(gemm, schedule) * schedule.tileM / 2 + forIndices;
}

bool qgemm::halvesLastWave(const GemmSpec &gemm, const Schedule &schedule) {
  // Both blocks load the whole tile, which is the bound of a narrower one. Nor
  // is half a tile much faster if no other warpgroup hides its promotions.
  constexpr int narrowest = 96;
  return gemm.moeLayout == MoeLayout::None && schedule.wgmma &&
         schedule.promote == 0 && schedule.warpgroups > 1 &&
         schedule.splitK == 1 && schedule.getWidth() >= narrowest &&
         !gemm.epilogue.readsRows();
}

bool qgemm::idlesWarpgroups(const GemmSpec &gemm, const Schedule &schedule) {
  // A lone warpgroup outruns the other readers of its weights, whose loads then
  // no longer merge with its own. If it never waits for a promotion, a large
  // weight has even left L2 by then.
  bool isLarge = gemm.n * gemm.k * getByteWidth(gemm.b.codes) > keptCacheBytes;
  bool outruns =
      schedule.stream && schedule.multicast != Multicast::B &&
      ((schedule.band > 1 && schedule.getClusterSize() == 1) ||
       (isLarge && (schedule.promote == 0 || schedule.partials > 1)));
  // It saves power, and no time, so experts' kernels gain nothing by it.
  return gemm.moeLayout == MoeLayout::None && schedule.wgmma &&
         schedule.warpgroups > 1 && !schedule.swap && !outruns;
}

//===----------------------------------------------------------------------===//
// Rules. Each returns why it is broken, and may rely on those before it.
//===----------------------------------------------------------------------===//

static std::string checkArithmetic(const GemmSpec &gemm,
                                   const Schedule &schedule) {
  const Architecture &architecture = schedule.getArchitecture();
  if (!isFp8(gemm.a.codes))
    return {};
  if (!architecture.hasFp8 && gemm.b.codes == ElementType::E5M2)
    return formatv("{0} cannot multiply e5m2 weights; w8a16-fp8 takes e4m3 "
                   "ones, with 16-bit activations",
                   architecture.name);
  if (!architecture.hasFp8)
    return formatv("{0} cannot multiply {1} activations; {2} takes such "
                   "weights with 16-bit ones",
                   architecture.name, getName(gemm.a.codes),
                   gemm.foldsScales()        ? "mxfp4-a16"
                   : gemm.hasNarrowWeights() ? "w4a16"
                                             : "w8a16-fp8");
  if (architecture.hasWgmma && !schedule.wgmma)
    return formatv("wgmma is false, but {0} has no other product of FP8",
                   architecture.name);
  return {};
}

static std::string checkFeatures(const GemmSpec &gemm,
                                 const Schedule &schedule) {
  const Architecture &architecture = schedule.getArchitecture();
  struct Need {
    const char *knob;
    bool isUsed;
    const char *feature;
    bool exists;
  };
  for (auto [knob, isUsed, feature, exists] :
       {Need{"wgmma = true", schedule.wgmma, "wgmma", architecture.hasWgmma},
        Need{"stream", schedule.stream, "TMA", architecture.hasTma},
        Need{"defer_next", schedule.deferNext, "dependent launch",
             architecture.hasDependentLaunch},
        Need{"multicast", schedule.multicast != Multicast::None, "clusters",
             architecture.hasClusters},
        Need{"teams", schedule.teams > 1, "clusters", architecture.hasClusters},
        Need{"split_k before a quantiser or a reduction",
             schedule.splitK > 1 && gemm.epilogue.readsRows(), "clusters",
             architecture.hasClusters}})
    if (isUsed && !exists)
      return formatv("{0} needs {1}, which {2} lacks", knob, feature,
                     architecture.name);
  return {};
}

static std::string checkRanges(const GemmSpec & /*gemm*/,
                               const Schedule &schedule) {
  struct Range {
    const char *name;
    int value;
    int least;
    int most;
  };
  for (auto [name, value, least, most] :
       {Range{"warpgroups", schedule.warpgroups, 1, 4},
        Range{"warpgroups times teams", schedule.warpgroups * schedule.teams, 1,
              4},
        Range{"stages", schedule.stages, minStages, maxStages},
        Range{"partials", schedule.partials, 1, schedule.wgmma ? 4 : 1},
        Range{"split_k", schedule.splitK, 1, maxClusterSize},
        Range{"band", schedule.band, 1, maxBand},
        Range{"occupancy", schedule.occupancy, 1,
              getMostOccupancy(schedule.getArchitecture())},
        Range{"store_buffers", schedule.storeBuffers, 0,
              schedule.getArchitecture().hasTma ? 8 : 1}})
    if (value < least || value > most)
      return formatv("{0} is {1}, but must be {2} to {3}", name, value, least,
                     most);
  return {};
}

static std::string checkSides(const GemmSpec &gemm, const Schedule &schedule) {
  for (int side : {schedule.tileM, schedule.tileN})
    if (side % mmaColumnStep != 0 || side > maxTileSide)
      return formatv("the tile has a side of {0}, but M and N must be "
                     "multiples of {1} up to {2}",
                     side, mmaColumnStep, maxTileSide);
  if (int width = schedule.getWidth(); schedule.wgmma &&
                                       isInteger(gemm.a.codes) && width > 32 &&
                                       width % 16 != 0)
    return formatv(
        "the tile's {0} is {1}, but above 32 integers need a multiple of 16",
        schedule.swap ? "M" : "N", width);
  if (int slab = countColumns(gemm, slabBytes); schedule.tileK % slab != 0)
    return formatv("the tile's K is {0}, but must be a multiple of {1}",
                   schedule.tileK, slab);
  return {};
}

static std::string checkDecoding(const GemmSpec &gemm,
                                 const Schedule &schedule) {
  if (!decodesWeights(gemm))
    return {};
  if (!schedule.swap)
    return "swap is false, but only the 64-row side can be decoded in "
           "registers";
  if (schedule.tileK > maxTileSide)
    return formatv("the tile's K is {0}, but decoded weights allow at most {1}",
                   schedule.tileK, maxTileSide);
  if (schedule.multicast == Multicast::B)
    return "decoded weights cannot be multicast";
  if (schedule.splitK > 1 && getNShift(gemm) != 0)
    return formatv(
        "split_k needs a transposed weight's origin to be a multiple of {0}",
        gemm.getOrder().countBrickColumns());
  return {};
}

static std::string checkHeight(const GemmSpec & /*gemm*/,
                               const Schedule &schedule) {
  if (schedule.getHeight() % (mmaRows * schedule.warpgroups) != 0)
    return formatv("the tile's {0} is {1}, but must be a multiple of {2} for "
                   "each of {3} warpgroups",
                   schedule.swap ? "N" : "M", schedule.getHeight(), mmaRows,
                   schedule.warpgroups);
  return {};
}

static std::string checkPromotion(const GemmSpec &gemm,
                                  const Schedule &schedule) {
  if (schedule.promote == 0 && needsPromotion(gemm))
    return isFp8(gemm.a.codes) ? "promote is 0, but the GEMM does not "
                                 "allow fast_accumulation"
                               : "promote is 0, but a scale changes along K";
  if (schedule.promote != 0 && sumsIntegers(gemm))
    return formatv("promote is {0}, but must be 0, as the sums are exact",
                   schedule.promote);
  if (!llvm::is_contained({0, 32, 64, maxPromotionInterval}, schedule.promote))
    return formatv("promote is {0}, but must be 32, 64 or {1}",
                   schedule.promote, maxPromotionInterval);
  return {};
}

static std::string checkScales(const GemmSpec &gemm, const Schedule &schedule) {
  int depth = countColumns(gemm, mmaBytes);
  for (Operand operand : getFactors(gemm)) {
    FactorTile tile = getFactorTile(gemm, schedule, operand);
    if (tile.columnStep % depth != 0)
      return formatv("{0} can change after {1} values of K, but the tensor "
                     "cores sum {2} at once",
                     getName(operand), tile.columnStep, depth);
    if (tile.isDecoded && needsRange(gemm, schedule, operand))
      return formatv("promote is 0, but {0} is {1} and could take a weight out "
                     "of f16's range",
                     getName(operand), getName(getFactorType(gemm, operand)));
  }
  // Only the weight's own blocks move its packed columns.
  int brick = gemm.getOrder().countBrickColumns();
  if (gemm.hasNarrowWeights() && !gemm.transposed &&
      getKShift(gemm) % brick != gemm.getColumnPadding())
    return formatv("a scale's origin along K must be a multiple of {0}, unless "
                   "the packed weight's groups share it",
                   brick);
  return {};
}

// Tiles, `swap` and `wgmma` leave the order of a sum as it is.
static std::string checkInvariance(const GemmSpec &gemm,
                                   const Schedule &schedule) {
  if (!gemm.batchInvariant || sumsIntegers(gemm))
    return {};
  Chunks chunks = getChunks(gemm, schedule.getArchitecture());
  if (int shares = schedule.countShares();
      shares != 1 && shares != chunks.count)
    return formatv(
        "split_k times teams is {0}, but batch_invariant needs 1{1}", shares,
        chunks.count > 1 ? formatv(" or {0}", chunks.count).str() : "");
  if (chunks.length % schedule.tileK != 0)
    return formatv("the tile's K is {0}, but batch_invariant needs a divisor "
                   "of {1}",
                   schedule.tileK, chunks.length);
  int interval = needsPromotion(gemm) ? maxPromotionInterval : 0;
  // The shortest tile of 16-bit values.
  if (llvm::any_of(getFactors(gemm), [&](Operand operand) {
        return needsRange(gemm, schedule, operand);
      }))
    interval = countColumns(gemm, slabBytes);
  if (schedule.promote != interval)
    return formatv("promote is {0}, but batch_invariant needs {1}",
                   schedule.promote, interval);
  return {};
}

static std::string checkCluster(const GemmSpec &gemm,
                                const Schedule &schedule) {
  if (int steps = countKSteps(gemm, schedule.tileK * schedule.teams);
      schedule.splitK > steps)
    return formatv("split_k is {0}, but K has only {1} tiles", schedule.splitK,
                   steps);
  // Sums travel by `st.async`, which is an illegal instruction outside a
  // cluster.
  if (schedule.teams > 1 && schedule.splitK == 1)
    return "teams need split_k of 2 or more";
  if (schedule.multicast == Multicast::None)
    return {};
  if (schedule.splitK > 1)
    return "a cluster can multicast or split K, but not both";
  bool ofA = schedule.multicast == Multicast::A;
  if (ofA && gemm.topK != 0)
    return "rows that are gathered cannot be multicast";
  if (int side = ofA ? schedule.tileM : schedule.tileN; side % 16 != 0)
    return formatv("a multicast tile has {0} rows, but needs a multiple of 16",
                   side);
  if (getTileAlignment(gemm, ofA ? Operand::A : Operand::B) < tmaAlignment)
    return formatv("multicast needs rows aligned to {0} bytes", tmaAlignment);
  return {};
}

static std::string checkExperts(const GemmSpec &gemm,
                                const Schedule &schedule) {
  if (gemm.moeLayout == MoeLayout::Contiguous &&
      expertRowAlignment % schedule.getWorkRows() != 0)
    return formatv(
        "{0} rows share a weight, but must divide the {1} that share an expert",
        schedule.getWorkRows(), expertRowAlignment);
  return {};
}

static std::string checkRowVectors(const GemmSpec &gemm,
                                   const Schedule &schedule) {
  int least = gemm.epilogue.rowVectorColumns;
  if (least == 0)
    return {};
  if (!llvm::isPowerOf2_32(schedule.tileN) || schedule.tileN < least)
    return formatv("the tile's N is {0}, but quantising, reducing or pairing "
                   "columns needs a power of two from {1}",
                   schedule.tileN, least);
  return {};
}

static std::string checkStores(const GemmSpec &gemm, const Schedule &schedule) {
  if (schedule.storeBuffers > 0 &&
      !canStageStores(gemm, schedule.getArchitecture()))
    return formatv("store_buffers needs a 16-bit output with rows aligned to "
                   "{0} bytes, and its columns in order",
                   tmaAlignment);
  return {};
}

static std::string checkRegisters(const GemmSpec &gemm,
                                  const Schedule &schedule) {
  RegisterSplit registers = schedule.getRegisters();
  constexpr int forIndices = 16;
  // Totals are touched once in a chunk, so ptxas may keep them in memory.
  if (int spare = countSpare(gemm, schedule, /*totals=*/0); spare < forIndices)
    return formatv(
        "a thread needs {0} registers, but has {1} with warpgroups = {2}",
        registers.consumer - spare + forIndices, registers.consumer,
        schedule.warpgroups);
  // ptxas sizes each instruction against the count before `setmaxnreg`.
  constexpr int besideSum = 32;
  if (int needed = schedule.getWidth() / 2 + besideSum;
      needed > registers.entry)
    return formatv(
        "one product needs {0} registers, but a thread starts with {1}", needed,
        registers.entry);
  return {};
}

static std::string checkSharedMemory(const GemmSpec &gemm,
                                     const Schedule &schedule) {
  int64_t bytes =
      getSharedFootprint(gemm, schedule).countOverlaid(schedule.stages);
  if (int limit = getSharedLimit(schedule); bytes > limit)
    return formatv("{0} stages need {1} bytes of shared memory, but a block "
                   "has {2}",
                   schedule.stages, bytes, limit);
  return {};
}

std::optional<Refusal> qgemm::checkSchedule(const GemmSpec &gemm,
                                            const Schedule &schedule) {
  int rulesMet = 0;
  for (auto *rule :
       {checkArithmetic, checkFeatures, checkRanges, checkSides, checkHeight,
        checkDecoding, checkPromotion, checkScales, checkInvariance,
        checkCluster, checkExperts, checkRowVectors, checkStores,
        checkRegisters, checkSharedMemory}) {
    if (std::string reason = rule(gemm, schedule); !reason.empty())
      return Refusal{rulesMet, std::move(reason)};
    ++rulesMet;
  }
  return std::nullopt;
}
