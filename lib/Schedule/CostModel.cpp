//===- CostModel.cpp - Predicts a kernel's time ---------------------------===//
//
// A launch is a start, a body that runs at the pace of its slowest resource,
// and a last tile that nothing overlaps. Work is counted in slabs of 128 bytes
// of K.
//
// The constants are a least-squares fit to `qgemm-bench --sweep` on an H100.
// They are effective values: limits are blended, so each rate is above the real
// one.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Schedule/CostModel.h"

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
  double countPromotionCycles() const;
  double countDecodingCycles() const;
  double estimateSlabMath() const;
  double estimateSlab(double math) const;
  double estimateEpilogue() const;
  double estimateDram() const;

  const Problem &problem;
  const Schedule &schedule;
  double m;
  double height = schedule.getHeight();
  double width = schedule.getWidth();
  double slabsPerStep =
      static_cast<double>(schedule.tileK) / countColumns(problem, slabBytes);

  /// The size of a weight's code, as a share of an activation's.
  double weightShare = static_cast<double>(getBitWidth(problem.b.codes)) /
                       getBitWidth(problem.a.codes);

  double waves;
  /// Blocks at work together, and how many of them share an SM.
  double blocks;
  double sharing;
  bool isDoubledUp;
};

} // namespace

Estimator::Estimator(const Problem &problem, int64_t m,
                     const Schedule &schedule)
    : problem(problem), schedule(schedule), m(static_cast<double>(m)) {
  auto items =
      static_cast<double>(divideCeil(m, schedule.getWorkRows()) *
                          divideCeil(problem.n, schedule.getWorkColumns()));
  int resident = residentClusters[schedule.getClusterSize()];
  // A persistent grid leaves an SM's second place to the next launch.
  waves = std::ceil(
      items / (resident * (schedule.splitK > 1 ? schedule.occupancy : 1)));
  blocks = items / waves * schedule.getClusterSize();
  isDoubledUp = items / waves > resident;
  // Where there is room for two, some blocks of one launch end up together.
  sharing = schedule.occupancy > 1 ? 1.07 : 1;
  if (isDoubledUp)
    sharing = 2;
}

double Estimator::countPromotionCycles() const {
  if (schedule.promote == 0)
    return 0;
  int scaleLoads = 0;
  for (Operand operand : getFactors(problem)) {
    FactorTile tile = getFactorTile(problem, schedule, operand);
    if (tile.changesAlongK && belongsToA(operand) == schedule.swap)
      scaleLoads += std::min(tile.entries, schedule.getWidth() / 8);
  }
  double cycles = 26 + 0.154 * width + 12.2 * scaleLoads;
  // With two partial sums, only the last promotion of a step is exposed.
  return schedule.partials > 1
             ? cycles / (schedule.countFragments() * slabsPerStep)
             : cycles;
}

double Estimator::countDecodingCycles() const {
  return decodesWeights(problem) ? 80 : 0;
}

double Estimator::estimateSlabMath() const {
  double products = height / mmaRows;
  double tensor = products * 2 * width;
  // Each product reads both operands from shared memory, while TMA writes it.
  double rowsRead = mmaRows * weightShare + width;
  double sharedMemory =
      0.63 * products * rowsRead + 1.37 * (height * weightShare + width);
  double decoding = countDecodingCycles();
  tensor = std::max(tensor, products * decoding);
  double warpgroup = schedule.countFragments() *
                         (std::max({2 * width, rowsRead, 2.5 * decoding}) +
                          countPromotionCycles()) +
                     136 / slabsPerStep;
  // Busy tensor cores meet the power limit, which lowers the clock.
  double load = tensor / std::max(sharedMemory, warpgroup) *
                std::min(blocks / multiprocessors, 1.0);
  return blend(4.12, {tensor * sharing, sharedMemory * sharing, warpgroup}) *
         (1 + 0.135 * load) / cyclesPerMicrosecond;
}

double Estimator::estimateSlab(double math) const {
  double bytes =
      slabBytes *
      (schedule.tileM / (schedule.multicast == Multicast::A ? 2.0 : 1) +
       weightShare * schedule.tileN /
           (schedule.multicast == Multicast::B ? 2.0 : 1));
  double cache = bytes * blocks / 13.3e6;
  double port = bytes * sharing / 222e3;
  double latency = 0.776 / ((schedule.stages - 1) * slabsPerStep + 0.11);
  double lockstep = schedule.multicast == Multicast::None ? 1 : 1.026;
  return blend(4.12, {math, cache, port, latency}) * lockstep;
}

double Estimator::estimateEpilogue() const {
  double cyclesPerColumn = 16.2;
  if (schedule.storeBuffers > 0) {
    double pieces =
        schedule.countFragments() * width / getStoreWidth(schedule.getWidth());
    cyclesPerColumn =
        3.7 + 0.58 * std::max(0.0, 1 - schedule.storeBuffers / pieces);
  }
  // These write short or unaligned runs.
  if (schedule.swap || schedule.tileN % 16 != 0)
    cyclesPerColumn *= 1.69;

  double splits = schedule.splitK;
  double cycles =
      122 + height / mmaRows * width * cyclesPerColumn / std::min(splits, 4.0);
  if (splits > 1)
    cycles += 93 + 0.3 * height * width * (splits - 1) / splits;
  return cycles / cyclesPerMicrosecond;
}

double Estimator::estimateDram() const {
  auto n = static_cast<double>(problem.n);
  auto k = static_cast<double>(problem.k * getByteWidth(problem.a.codes));
  // Weights that stream through L2 leave more of the rest in it.
  double missRate = schedule.stream ? 0.42 : 0.98;
  double bytes = n * k * weightShare +
                 missRate * m * (k + n * getByteWidth(problem.output));
  double shortRows =
      0.016 / slabsPerStep + 0.013 * schedule.tileN / maxTileSide;
  double crowding = schedule.occupancy > 1 && !isDoubledUp ? 0.147 : 0;
  double idleSms = 0.153 * std::max(0.0, 1 - blocks / 112);
  return bytes / 3.36e6 * (1 + shortRows + crowding + idleSms);
}

double Estimator::estimateLaunch() const {
  double slabs = slabsPerStep *
                 static_cast<double>(divideCeil(
                     countKSteps(problem, schedule.tileK), schedule.splitK));
  double math = estimateSlabMath();
  double epilogue = estimateEpilogue();
  double loops = waves * slabs * estimateSlab(math) + (waves - 1) * epilogue;
  double output =
      m * static_cast<double>(problem.n * getByteWidth(problem.output)) /
      3.55e6;

  double start = (schedule.occupancy > 1 ? 0.38 : 0.84) +
                 (schedule.getClusterSize() > 1 ? 0.17 : 0) +
                 (isDoubledUp ? 0.35 : 0);
  double end = 0.59 * math * slabsPerStep + epilogue;
  return (schedule.teams > 1 ? 100 : 0) + start +
         blend(3.14, {loops, estimateDram(), output}) + end;
}

double qgemm::estimateMicroseconds(const Problem &problem, int64_t m,
                                   const Schedule &schedule) {
  return Estimator(problem, m, schedule).estimateLaunch();
}
