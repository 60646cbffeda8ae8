//===- CostModel.cpp - Predicts a kernel's time ---------------------------===//
//
// A launch is a start, a body that runs at the pace of its slowest resource,
// and a last tile that nothing overlaps. Work is counted in slabs of 128 bytes
// of K.
//
// The constants are fitted to `qgemm-bench --sweep` on an H100.
// They are effective values: limits are blended, so each rate is above the real
// one.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Schedule/CostModel.h"

#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/Tiling.h"

#include <cmath>

using namespace qgemm;
using namespace qgemm::hopper;
using llvm::divideCeil;

/// How many clusters of each size an H100 holds, with one block on each SM.
static constexpr std::array<int, maxClusterSize + 1> residentClusters{
    0, 132, 66, 39, 30, 22, 17, 15, 15};
static constexpr double multiprocessors = residentClusters[1];
static constexpr double cyclesPerMicrosecond = 1980;

/// A maximum that is higher when times are close, since they never overlap
/// perfectly.
static double blend(double sharpness, std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

namespace {

/// Each estimate is in microseconds.
class Estimator {
public:
  Estimator(const Problem &problem, int64_t m, const Schedule &schedule);
  double estimateLaunch() const;

private:
  void addFactor(Operand operand);
  /// Whether products stay in flight from one step into the next.
  bool overlapsSteps() const {
    return schedule.promote == 0 && (!decodes || fragments * slabsPerStep <= 2);
  }

  /// How many blocks share an SM. Where there is room for two, some blocks of
  /// one launch end up together.
  double getSharing() const {
    return isDoubledUp ? 2 : schedule.occupancy > 1 ? 1 + 0.023 : 1;
  }
  double getOutputRowBytes() const {
    Storage output = problem.getStorage(Operand::Out, 1);
    return static_cast<double>(output.columns * getByteWidth(output.type));
  }

  double estimateSlabMath() const;
  double estimateSlab(double math) const;
  double estimateEpilogue() const;
  double estimateDram() const;

  const Problem &problem;
  const Schedule &schedule;
  /// The rows of all experts, and how many weights they read.
  double rows;
  double weights;
  double parts = problem.countParts();
  double tileN = schedule.tileN * parts;
  double height = schedule.getHeight() * parts;
  double width = schedule.getWidth();
  double teams = schedule.teams;
  double fragments = countSums(problem, schedule);
  double slabColumns = countColumns(problem, slabBytes);
  double slabsPerStep = schedule.tileK / slabColumns;
  bool decodes = decodesWeights(problem);
  /// The size of a weight's code, as a share of an activation's.
  double weightShare = static_cast<double>(getBitWidth(problem.b.codes)) /
                       getBitWidth(problem.a.codes);

  double waves;
  /// Blocks at work together.
  double blocks;
  bool isDoubledUp;
  bool isReadOnce;

  /// A thread's instructions to decode the operand of one `wgmma`.
  double decoding = 0;
  /// A fragment's promotions in a slab, and the scales that each loads.
  double promotions = 0;
  double scaleLoads = 0;
  /// The trips to L2 that a step's loads make one after another.
  double serialLoads = 0;
  double factorBytes = 0;
};

} // namespace

static double countUnpackingInstructions(const Problem &problem,
                                         const Schedule &schedule) {
  ElementType codes = problem.b.codes;
  if (getBitWidth(problem.a.codes) == 8) {
    if (codes == ElementType::U4 && !problem.b.zero &&
        !isInteger(problem.b.scale.value_or(Scale()).type))
      return 6;
    return isFp8(problem.a.codes) ? 26 : 14;
  }
  switch (codes) {
  case ElementType::U4:
  case ElementType::S4:
    return 11;
  case ElementType::U8:
  case ElementType::S8:
    return 14;
  case ElementType::E2M1:
    return getShrink(problem, schedule) != 0 ? 13 : 17;
  case ElementType::E4M3:
    return 18;
  default:
    return 1;
  }
}

Estimator::Estimator(const Problem &problem, int64_t m,
                     const Schedule &schedule)
    : problem(problem), schedule(schedule), rows(static_cast<double>(m)) {
  auto items = static_cast<double>(
      divideCeil(m, schedule.getWorkRows()) *
      divideCeil(problem.getOutputColumns(), schedule.getWorkColumns()));
  weights = static_cast<double>(problem.experts);
  if (problem.grouping == Grouping::Contiguous)
    weights = std::min(weights, std::ceil(rows / expertRowAlignment));
  if (problem.grouping == Grouping::Masked) {
    rows *= weights;
    items *= weights;
  }
  isReadOnce = readsWeightsOnce(problem, m, schedule);
  int resident = residentClusters[schedule.getClusterSize()];
  // A persistent grid leaves an SM's second place to the next launch.
  waves = std::ceil(
      items / (resident * (schedule.splitK > 1 ? schedule.occupancy : 1)));
  blocks = items / waves * schedule.getClusterSize();
  isDoubledUp = items / waves > resident;

  if (decodes)
    decoding = countUnpackingInstructions(problem, schedule);
  if (schedule.promote != 0)
    promotions = slabColumns / std::min(schedule.promote, schedule.tileK);
  for (Operand operand : getFactors(problem))
    addFactor(operand);
}

void Estimator::addFactor(Operand operand) {
  FactorTile tile = getFactorTile(problem, schedule, operand);
  if (!tile.isReadEachStep())
    return;
  Storage storage = problem.getStorage(operand, 1);
  int bytes = getByteWidth(storage.type);
  if (!belongsToA(operand))
    factorBytes += static_cast<double>(storage.rows * storage.columns * bytes);
  if (!tile.isBox && !tile.coversK && bytes < 4)
    serialLoads += divideCeil(tile.entries * tile.segments, warpThreads);

  if (!tile.isDecoded) {
    promotions = std::max(promotions, slabColumns / tile.columnStep);
    if (belongsToA(operand) == schedule.swap)
      scaleLoads += std::min<double>(tile.entries, width / 8);
    return;
  }
  double loads =
      problem.transposed
          ? 2
          : slabColumns / 2 / std::min<double>(tile.columnStep, slabColumns);
  decoding += loads * (bytes == 1 ? 3.0 / 2 : 1);
  // An integer zero replaces a constant; FP32 takes two more conversions.
  if (!isInteger(storage.type))
    decoding += holdsExactly(problem.a.codes, storage.type) ? 4 : 20;
}

double Estimator::estimateSlabMath() const {
  double products = height / mmaRows * teams;
  double tensor = 2 * width;
  double promotion = promotions * (28.1 + (decodes ? 65.3 : 0) + 0.208 * width +
                                   19.6 * scaleLoads);
  // A second partial sum hides much of that.
  if (schedule.partials > 1)
    promotion /=
        decodes ? 2 : std::max(1.0, fragments * slabsPerStep * promotions);

  // The cycles of one fragment's products, as an SM and as a warpgroup see
  // them.
  double occupied = tensor;
  double elapsed = std::max(tensor, mmaRows + width);
  double step = 65.1;
  if (decodes) {
    double issue = 36.4 + 6.66 * decoding + promotions * (24.4 + width / 2) +
                   36.2 / (slabsPerStep * fragments);
    occupied = blend(1.77, {tensor, issue});
    elapsed = blend(1.77, {std::max(tensor, 37.5), 13.3 * decoding});
    if (!overlapsSteps())
      step += 31.9;
  }
  double warpgroup = fragments * (elapsed + promotion) + step / slabsPerStep;
  // Each product reads both operands from shared memory, while TMA writes it.
  double sharedMemory = 0.748 * products * (mmaRows * weightShare + width) +
                        0.893 * teams * (schedule.tileM + tileN * weightShare);

  // Busy tensor cores meet the power limit, which lowers the clock.
  double load = products * tensor /
                std::max({sharedMemory, warpgroup, products * occupied}) *
                std::min(blocks / multiprocessors, 1.0);
  return blend(3.54, {products * occupied * getSharing(),
                      sharedMemory * getSharing(), warpgroup}) *
         (1 + 0.037 * load) / cyclesPerMicrosecond;
}

double Estimator::estimateSlab(double math) const {
  double bytes =
      slabBytes * teams *
      (schedule.tileM / (schedule.multicast == Multicast::A ? 2.0 : 1) +
       weightShare * tileN / (schedule.multicast == Multicast::B ? 2.0 : 1));
  double cache = bytes * blocks / 2.15e7;
  double port = bytes * getSharing() / 4.02e5;
  double slotsLoading = schedule.stages - (overlapsSteps() ? 1 + 0.9 : 1);
  double latency = 0.675 / (slotsLoading * slabsPerStep + 0.11);
  double gathers = 0.1 * serialLoads * teams / slabsPerStep;
  double lockstep = schedule.multicast == Multicast::None ? 1 : 1 + 0.0095;
  return blend(3.54, {math, cache, port, latency, gathers}) * lockstep;
}

double Estimator::estimateEpilogue() const {
  double cyclesPerColumn = 22.1;
  if (problem.quantization) {
    cyclesPerColumn = 8.1;
  } else if (schedule.storeBuffers > 0) {
    double pieces = fragments * width / getStoreWidth(schedule.getWidth());
    cyclesPerColumn =
        4.49 + 0.361 * std::max(0.0, 1 - schedule.storeBuffers / pieces);
  }
  // These write short or unaligned runs.
  if (schedule.swap || schedule.tileN % 16 != 0)
    cyclesPerColumn *= 1.67;

  double splits = schedule.splitK;
  double cycles = 700.1 + height / mmaRows * width * cyclesPerColumn /
                              std::min(splits, 4.0);
  if (splits > 1)
    cycles +=
        91.8 + 0.248 * height * width * (schedule.countShares() - 1) / splits;
  return cycles / cyclesPerMicrosecond;
}

double Estimator::estimateDram() const {
  auto n = static_cast<double>(problem.n);
  auto rowBytes =
      static_cast<double>(problem.k * getByteWidth(problem.a.codes));
  // Weights that stream through L2 leave more of the rest in it.
  double missRate = schedule.stream ? 0.255 : 0.98;
  // But they may be gone before the next tile of M reads them.
  double reads = schedule.stream && !isReadOnce ? 1 + 0.5 : 1;
  double bytes = reads * weights * (n * rowBytes * weightShare + factorBytes) +
                 missRate * rows * (rowBytes + getOutputRowBytes());
  double shortRows =
      0.009 / slabsPerStep + 0.0088 * schedule.tileN / maxTileSide;
  double crowding = schedule.occupancy > 1 && !isDoubledUp ? 0.124 : 0;
  double idleSms = 0.105 * std::max(0.0, 1 - blocks / 112.1);
  return bytes / 3.55e6 * (1 + shortRows + crowding + idleSms);
}

double Estimator::estimateLaunch() const {
  int steps = countKSteps(problem, schedule.tileK * schedule.teams);
  double slabs =
      slabsPerStep * static_cast<double>(divideCeil(steps, schedule.splitK));
  double math = estimateSlabMath();
  double epilogue = estimateEpilogue();
  double loops = waves * slabs * estimateSlab(math) + (waves - 1) * epilogue;
  double output = rows * getOutputRowBytes() / 3.55e6;

  double start = (schedule.occupancy > 1 ? 0.353 : 1.04) +
                 (schedule.getClusterSize() > 1 ? 0.113 : 0) +
                 (isDoubledUp ? 0.513 : 0);
  double end = 0.199 * math * slabsPerStep + epilogue;
  // A band that is too low makes each row of tiles fetch the weights anew.
  double disorder = schedule.band == 1 && !isReadOnce ? 1 + 0.1 : 1;
  return start + disorder * blend(2.46, {loops, estimateDram(), output}) + end;
}

double qgemm::estimateMicroseconds(const Problem &problem, int64_t m,
                                   const Schedule &schedule) {
  // A kernel that is this short of registers may spill, so it is a last resort.
  constexpr int comfortable = 24;
  double risk = countSpareRegisters(problem, schedule) < comfortable ? 4 : 1;
  return risk * Estimator(problem, m, schedule).estimateLaunch();
}
