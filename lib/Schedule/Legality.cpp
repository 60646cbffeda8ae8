//===- Legality.cpp - Whether a schedule can run --------------------------===//

#include "qgemm/Schedule/Legality.h"

#include "qgemm/Schedule/RowTiling.h"
#include "qgemm/Schedule/Tiling.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm;
using namespace qgemm::hardware;
using llvm::alignTo;
using llvm::formatv;

bool qgemm::canStageStores(const Problem &problem,
                           const Architecture &architecture) {
  if (!architecture.hasTma && problem.getOutputColumns() % 8 != 0)
    return false;
  return getByteWidth(problem.output) == 2 && !problem.quantization &&
         problem.getAlignment(Operand::Out) >= tmaAlignment &&
         getNShift(problem) == 0 && !problem.reordersOutput();
}

bool qgemm::needsPromotion(const Problem &problem) {
  return (isFp8(problem.a.codes) && !problem.fastAccumulation) ||
         scalesPartialSums(problem);
}

/// Whether promotions could apply `operand`, and decoding it could leave f16's
/// range.
static bool needsRange(const Problem &problem, const Schedule &schedule,
                       Operand operand) {
  return problem.a.codes == ElementType::F16 &&
         !holdsExactly(ElementType::F16, getFactorType(problem, operand)) &&
         isPromotable(problem, schedule, operand);
}

SharedFootprint qgemm::getSharedFootprint(const Problem &problem,
                                          const Schedule &schedule) {
  constexpr int64_t warpRows = mmaRows / warpgroupWarps;
  constexpr int64_t ringBytesPerSlot = 2 * int64_t{barrierBytes};
  SharedFootprint bytes;
  bytes.perStage =
      int64_t{schedule.tileK} / 8 *
      (schedule.tileM * getBitWidth(problem.a.codes) +
       problem.countParts() * schedule.tileN * getBitWidth(problem.b.codes));
  bytes.fixed = epilogueStages * ringBytesPerSlot;
  for (Operand operand : getFactors(problem)) {
    FactorTile tile = getFactorTile(problem, schedule, operand);
    int64_t size = countTiles(problem, operand) *
                   alignTo(int64_t{tile.entries} * tile.segments *
                               getByteWidth(getFactorType(problem, operand)),
                           128);
    if (tile.isLoadedEachStep())
      bytes.perStage += size;
    else
      bytes.fixed += epilogueStages * size;
  }

  bytes.perStage = bytes.perStage * schedule.teams + ringBytesPerSlot;

  int width = schedule.getWidth();
  bytes.fixed += warpRows * schedule.countWarps() * schedule.teams *
                 schedule.storeBuffers * getStoreWidth(width) *
                 getByteWidth(problem.output);
  if (problem.quantization)
    bytes.fixed +=
        int64_t{schedule.tileM} * schedule.tileN * getByteWidth(problem.output);
  if (schedule.splitK > 1 && schedule.getArchitecture().hasClusters) {
    int64_t owned = llvm::divideCeil(
        schedule.countWarps(), problem.quantization ? 1 : schedule.splitK);
    int64_t letters =
        int64_t{schedule.countShares() - 1} * countSums(problem, schedule);
    bytes.fixed += owned * (letters * warpRows * width * 4 + barrierBytes);
  }
  return bytes;
}

int qgemm::getSharedLimit(const Schedule &schedule) {
  const Architecture &ofCard =
      *chooseArchitecture(schedule.target.card.capability);
  return std::min(schedule.getArchitecture().getSharedLimit(schedule.occupancy),
                  ofCard.getSharedLimit(schedule.occupancy));
}

/// Those of partial sums and of operands.
static int countRegistersInFlight(const Problem &problem,
                                  const Schedule &schedule) {
  int partials =
      schedule.wgmma ? schedule.partials : countSums(problem, schedule);
  int registers = schedule.promote ? partials * schedule.getWidth() / 2 : 0;
  int operands = partials;
  if (schedule.wgmma) {
    operands = schedule.promote ? partials + 1 : 2;
  } else {
    // Two loads of the wide operand, and a step of each tall one.
    constexpr int forMatrices = 8;
    registers += forMatrices + (decodesWeights(problem) ? 0 : 4 * operands);
  }
  constexpr int forDecoding = 6;
  if (decodesWeights(problem))
    registers += forDecoding + operands * getDecodeDepth(problem, schedule) *
                                   getByteWidth(problem.a.codes) / 8;
  constexpr int forCopies = 32;
  return registers + (schedule.getArchitecture().hasTma ? 0 : forCopies);
}

int qgemm::countSpareRegisters(const Problem &problem,
                               const Schedule &schedule) {
  int width = schedule.getWidth();
  int sum = width / 2;
  int inLoop = countRegistersInFlight(problem, schedule);
  int inEpilogue = schedule.splitK > 1 ? sum : 0;
  if (schedule.splitK > 1 && !schedule.getArchitecture().hasClusters)
    inEpilogue = std::max(sum, std::min(countSums(problem, schedule) * sum,
                                        schedule.getRegisters().consumer / 4));
  for (Operand operand : getFactors(problem)) {
    FactorTile tile = getFactorTile(problem, schedule, operand);
    bool alongWidth = belongsToA(operand) == schedule.swap;
    (tile.isReadEachStep() ? inLoop : inEpilogue) +=
        (tile.isReadEachStep() ? 1 : countTiles(problem, operand)) *
        std::min(tile.entries, alongWidth ? width / 4 : 2);
    // What is decoded at once may span several groups.
    if (tile.isDecoded && !schedule.getArchitecture().hasTma &&
        tile.columnStep < getDecodeDepth(problem, schedule))
      inLoop += 2;
  }
  return schedule.getRegisters().consumer - countSums(problem, schedule) * sum -
         std::max(inLoop, inEpilogue);
}

//===----------------------------------------------------------------------===//
// Rules. Each returns why it is broken, and may rely on those before it.
//===----------------------------------------------------------------------===//

static std::string checkArithmetic(const Problem &problem,
                                   const Schedule &schedule) {
  const Architecture &architecture = schedule.getArchitecture();
  if (!isFp8(problem.a.codes))
    return {};
  if (!architecture.hasFp8 && problem.b.codes == ElementType::E5M2)
    return formatv("{0} cannot multiply e5m2 weights; w8a16-fp8 takes e4m3 "
                   "ones, with 16-bit activations",
                   architecture.name);
  if (!architecture.hasFp8)
    return formatv("{0} cannot multiply {1} activations; {2} takes such "
                   "weights with 16-bit ones",
                   architecture.name, getName(problem.a.codes),
                   problem.hasNarrowWeights() ? "w4a16" : "w8a16-fp8");
  if (architecture.hasWgmma && !schedule.wgmma)
    return formatv("wgmma is false, but {0} has no other product of FP8",
                   architecture.name);
  return {};
}

static std::string checkFeatures(const Problem &problem,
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
        Need{"split_k before a quantiser",
             schedule.splitK > 1 && problem.quantization, "clusters",
             architecture.hasClusters}})
    if (isUsed && !exists)
      return formatv("{0} needs {1}, which {2} lacks", knob, feature,
                     architecture.name);
  return {};
}

static std::string checkRanges(const Problem & /*problem*/,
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

static std::string checkSides(const Problem &problem,
                              const Schedule &schedule) {
  for (int side : {schedule.tileM, schedule.tileN})
    if (side % mmaColumnStep != 0 || side > maxTileSide)
      return formatv("the tile has a side of {0}, but M and N must be "
                     "multiples of {1} up to {2}",
                     side, mmaColumnStep, maxTileSide);
  if (int width = schedule.getWidth(); schedule.wgmma &&
                                       isInteger(problem.a.codes) &&
                                       width > 32 && width % 16 != 0)
    return formatv(
        "the tile's {0} is {1}, but above 32 integers need a multiple of 16",
        schedule.swap ? "M" : "N", width);
  if (int slab = countColumns(problem, slabBytes); schedule.tileK % slab != 0)
    return formatv("the tile's K is {0}, but must be a multiple of {1}",
                   schedule.tileK, slab);
  return {};
}

static std::string checkDecoding(const Problem &problem,
                                 const Schedule &schedule) {
  if (!decodesWeights(problem))
    return {};
  if (!schedule.swap)
    return "swap is false, but only the 64-row side can be decoded in "
           "registers";
  if (schedule.tileK > maxTileSide)
    return formatv("the tile's K is {0}, but decoded weights allow at most {1}",
                   schedule.tileK, maxTileSide);
  if (schedule.multicast == Multicast::B)
    return "decoded weights cannot be multicast";
  if (schedule.splitK > 1 && getNShift(problem) != 0)
    return formatv(
        "split_k needs a transposed weight's origin to be a multiple of {0}",
        FragmentOrder::side);
  return {};
}

static std::string checkHeight(const Problem & /*problem*/,
                               const Schedule &schedule) {
  if (schedule.getHeight() % (mmaRows * schedule.warpgroups) != 0)
    return formatv("the tile's {0} is {1}, but must be a multiple of {2} for "
                   "each of {3} warpgroups",
                   schedule.swap ? "N" : "M", schedule.getHeight(), mmaRows,
                   schedule.warpgroups);
  return {};
}

static std::string checkPromotion(const Problem &problem,
                                  const Schedule &schedule) {
  if (schedule.promote == 0 && needsPromotion(problem))
    return isFp8(problem.a.codes) ? "promote is 0, but the product does not "
                                    "allow fast_accumulation"
                                  : "promote is 0, but a scale changes along K";
  if (schedule.promote != 0 && sumsIntegers(problem))
    return formatv("promote is {0}, but must be 0, as the sums are exact",
                   schedule.promote);
  if (!llvm::is_contained({0, 32, 64, maxPromotionInterval}, schedule.promote))
    return formatv("promote is {0}, but must be 32, 64 or {1}",
                   schedule.promote, maxPromotionInterval);
  return {};
}

static std::string checkScales(const Problem &problem,
                               const Schedule &schedule) {
  int depth = countColumns(problem, mmaBytes);
  for (Operand operand : getFactors(problem)) {
    FactorTile tile = getFactorTile(problem, schedule, operand);
    if (tile.columnStep % depth != 0)
      return formatv("{0} can change after {1} values of K, but the tensor "
                     "cores sum {2} at once",
                     getName(operand), tile.columnStep, depth);
    if (tile.isDecoded && needsRange(problem, schedule, operand))
      return formatv("promote is 0, but {0} is {1} and could take a weight out "
                     "of f16's range",
                     getName(operand),
                     getName(getFactorType(problem, operand)));
  }
  return {};
}

// Tiles, `swap` and `wgmma` leave the order of a sum as it is.
static std::string checkInvariance(const Problem &problem,
                                   const Schedule &schedule) {
  if (!problem.batchInvariant || sumsIntegers(problem))
    return {};
  if (schedule.countShares() > 1)
    return "a batch_invariant product can split K only if its sums are "
           "integers";
  int interval = needsPromotion(problem) ? maxPromotionInterval : 0;
  // The shortest tile of 16-bit values.
  if (llvm::any_of(getFactors(problem), [&](Operand operand) {
        return needsRange(problem, schedule, operand);
      }))
    interval = countColumns(problem, slabBytes);
  if (schedule.promote != interval)
    return formatv("promote is {0}, but batch_invariant needs {1}",
                   schedule.promote, interval);
  return {};
}

static std::string checkCluster(const Problem &problem,
                                const Schedule &schedule) {
  if (int steps = countKSteps(problem, schedule.tileK * schedule.teams);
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
  if (int side = ofA ? schedule.tileM : schedule.tileN; side % 16 != 0)
    return formatv("a multicast tile has {0} rows, but needs a multiple of 16",
                   side);
  if (getTileAlignment(problem, ofA ? Operand::A : Operand::B) < tmaAlignment)
    return formatv("multicast needs rows aligned to {0} bytes", tmaAlignment);
  return {};
}

static std::string checkExperts(const Problem &problem,
                                const Schedule &schedule) {
  if (problem.grouping != Grouping::None && schedule.splitK > 1)
    return "experts cannot split K";
  if (problem.grouping == Grouping::Contiguous &&
      expertRowAlignment % schedule.getWorkRows() != 0)
    return formatv(
        "{0} rows share a weight, but must divide the {1} that share an expert",
        schedule.getWorkRows(), expertRowAlignment);
  return {};
}

static std::string checkQuantization(const Problem &problem,
                                     const Schedule &schedule) {
  if (!problem.quantization)
    return {};
  int64_t least = problem.quantization->scale
                      ? problem.quantization->scale->blocking.columns.size
                      : runLength;
  if (!llvm::isPowerOf2_32(schedule.tileN) || schedule.tileN < least)
    return formatv(
        "the tile's N is {0}, but quantising needs a power of two from {1}",
        schedule.tileN, least);
  return schedule.teams > 1 ? "teams cannot quantise" : "";
}

static std::string checkStores(const Problem &problem,
                               const Schedule &schedule) {
  if (schedule.storeBuffers > 0 &&
      !canStageStores(problem, schedule.getArchitecture()))
    return formatv("store_buffers needs a 16-bit output with rows aligned to "
                   "{0} bytes, and its columns in order",
                   tmaAlignment);
  return {};
}

static std::string checkRegisters(const Problem &problem,
                                  const Schedule &schedule) {
  RegisterSplit registers = schedule.getRegisters();
  constexpr int forIndices = 16;
  if (int spare = countSpareRegisters(problem, schedule); spare < forIndices)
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

static std::string checkSharedMemory(const Problem &problem,
                                     const Schedule &schedule) {
  SharedFootprint footprint = getSharedFootprint(problem, schedule);
  int64_t bytes = footprint.fixed + schedule.stages * footprint.perStage;
  if (int limit = getSharedLimit(schedule); bytes > limit)
    return formatv("{0} stages need {1} bytes of shared memory, but a block "
                   "has {2}",
                   schedule.stages, bytes, limit);
  return {};
}

std::optional<Refusal> qgemm::checkSchedule(const Problem &problem,
                                            const Schedule &schedule) {
  int rulesMet = 0;
  for (auto *rule :
       {checkArithmetic, checkFeatures, checkRanges, checkSides, checkHeight,
        checkDecoding, checkPromotion, checkScales, checkInvariance,
        checkCluster, checkExperts, checkQuantization, checkStores,
        checkRegisters, checkSharedMemory}) {
    if (std::string reason = rule(problem, schedule); !reason.empty())
      return Refusal{rulesMet, std::move(reason)};
    ++rulesMet;
  }
  return std::nullopt;
}
