//===- BatchTest.cpp - One layer at many values of M ----------------------===//

#include "Flavors.h"

#include "qgemm/Compiler/KernelPlan.h"
#include "qgemm/Jit/Knobs.h"
#include "qgemm/Schedule/Chunks.h"

#include <random>
#include <set>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

namespace {
/// What an operand with a part for each row of the batch has for one of them.
class RowView {
public:
  /// `row` counts from the first of the last expert's plane, if it has one.
  RowView(const Problem &problem, Operand operand, const Matrix &matrix,
          int64_t row)
      : plane(matrix.getPlane(matrix.getLayout().planes - 1)), row(row) {
    const Scale *scale = operand == Operand::OutScale && problem.quantization &&
                                 problem.quantization->scale
                             ? &*problem.quantization->scale
                             : problem.getScale(operand);
    isColumn = scale && scale->blocking.columnMajor;
    if (scale && scale->blocking.rows.isWhole())
      this->row = 0;
  }

  std::vector<double> read() const {
    const DenseStrides &layout = plane.getLayout();
    std::vector<double> values(isColumn ? layout.rows : layout.columns);
    for (int64_t index = 0; index < std::ssize(values); ++index)
      values[index] = isColumn ? plane.get(index, row) : plane.get(row, index);
    return values;
  }
  void write(ArrayRef<double> values) const {
    for (int64_t index = 0; index < std::ssize(values); ++index)
      plane.set(isColumn ? index : row, isColumn ? row : index,
                static_cast<float>(values[index]));
  }

private:
  Matrix plane;
  int64_t row;
  bool isColumn;
};

using Row = std::map<Operand, std::vector<double>>;

/// Sends one row through a layer, among others that differ each time. With
/// experts, the row is the second one's.
class Probe {
public:
  explicit Probe(const Problem &problem)
      : problem(problem),
        layer(
            take(makeRandomOperands(problem, countRows(1), 0, getCounts(1)))) {}

  /// Its outputs when it is first, and then last, of `m` rows.
  std::set<Row> send(int64_t m, const std::string &schedule = {}) const {
    auto kernel = take(loadKernel(problem, m, schedule));
    std::set<Row> results;
    for (int64_t place : std::set{getFirst(), getFirst() + m - 1}) {
      Operands batch =
          take(redrawActivations(layer, countRows(m), m + place, getCounts(m)));
      for (Operand operand : problem.getSignature().getInputs())
        if (belongsToA(operand))
          RowView(problem, operand, batch[operand], place)
              .write(
                  RowView(problem, operand, layer[operand], getFirst()).read());
      Outputs outputs = take(runAll(*kernel, batch));
      EXPECT_TRUE(isCorrect(batch, outputs));
      Row result;
      for (const auto &[operand, matrix] : outputs)
        result[operand] = RowView(problem, operand, matrix, place).read();
      results.insert(result);
    }
    return results;
  }

private:
  int64_t getFirst() const {
    return problem.moeLayout == MoeLayout::Contiguous ? expertRowAlignment : 0;
  }
  int64_t countRows(int64_t m) const { return getFirst() + m; }
  std::vector<int64_t> getCounts(int64_t m) const {
    if (problem.moeLayout == MoeLayout::None)
      return {};
    return {1, m};
  }

  Problem problem;
  Operands layer;
};
} // namespace

static void expectInvariance(Problem problem) {
  // A 16-bit output would round most differences away.
  if (problem.gate == GatedActivation::None)
    problem.output = ElementType::F32;
  problem.batchInvariant = true;
  Probe probe(problem);
  std::set<Row> alone = probe.send(1);
  for (int64_t m : {4, 16, 64, 257})
    EXPECT_TRUE(probe.send(m) == alone) << "M = " << m;
}

/// A card takes sizes at which each M has quite another schedule.
static int64_t getWidth() { return isOnGpu() ? 4096 : 64; }
static int64_t getTerms() { return isOnGpu() ? 4096 : 768; }

TEST(Batch, BitsFollowTheScheduleByDefault) {
  Probe probe(getProblem("fp8-block", 64, 768, ElementType::F32));
  std::set<Row> whole = probe.send(4, "split_k = 1");
  EXPECT_EQ(whole.size(), 1U);
  EXPECT_FALSE(probe.send(4, "split_k = 3") == whole);
}

TEST(Batch, EverySchemeIsInvariant) {
  for (const Scheme &scheme : getSchemes()) {
    SCOPED_TRACE(scheme.name);
    if (scheme.hasGemm())
      expectInvariance(getProblem(scheme.name, getWidth(), getTerms()));
  }
}

TEST_P(EachFlavor, IsBatchInvariant) {
  expectInvariance(GetParam().variant.transposed
                       ? getProblem(getTerms(), getWidth())
                       : getProblem(getWidth(), getTerms()));
}

/// One schedule, drawn by `seed`, for each way to share K.
static std::vector<std::string> drawShares(const Problem &problem,
                                           uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::string> ranked =
      take(rankSchedules(problem, getOptions(seed % 2 == 0 ? 16 : 200)));
  llvm::shuffle(ranked.begin(), ranked.end(), random);
  std::set<std::pair<StringRef, StringRef>> seen;
  std::vector<std::string> drawn;
  for (const std::string &schedule : ranked)
    if (Knobs knobs(schedule);
        seen.emplace(knobs.get("split_k"), knobs.get("teams")).second)
      drawn.push_back(schedule);
  return drawn;
}

/// Returns the outputs, on which all `schedules` must agree.
static Outputs expectSameBits(const Operands &operands,
                              ArrayRef<std::string> schedules) {
  Outputs first = take(runAll(operands, schedules.front()));
  for (const std::string &schedule : schedules.drop_front())
    EXPECT_TRUE(haveSameBits(operands, first, take(runAll(operands, schedule))))
        << schedules.front() << "\n"
        << schedule;
  return first;
}

/// The sums have 2, 4 and 8 chunks, and the last one is short.
static void expectSameBitsInAnyShares(function_ref<Problem(int64_t)> withTerms,
                                      uint64_t seed) {
  for (int64_t k : {701, 803, 1900}) {
    SCOPED_TRACE(k);
    Problem problem = withTerms(k);
    problem.batchInvariant = true;
    if (isFp8(problem.a.codes) && !getArchitecture().hasFp8)
      return;
    std::vector<std::string> schedules = drawShares(problem, ++seed);
    if (getChunks(problem.getPacked(), getArchitecture()).count > 1)
      EXPECT_GT(schedules.size(), 1U);
    Operands operands = take(makeRandomOperands(problem, 19, seed));
    EXPECT_TRUE(isCorrect(operands, expectSameBits(operands, schedules)));
  }
}

TEST_P(EachFlavor, HasTheSameBitsHoweverChunksAreShared) {
  expectSameBitsInAnyShares(
      [](int64_t k) {
        Problem problem = GetParam().variant.transposed ? getProblem(k, 72)
                                                        : getProblem(72, k);
        problem.output = ElementType::F32;
        return problem;
      },
      GetParam().name.size());
}

TEST(Batch, ShardsAndEndingsHaveTheSameBitsHoweverChunksAreShared) {
  for (const char *scheme : {"fp8-block", "w4a16", "mxfp4-fp8"}) {
    SCOPED_TRACE(scheme);
    expectSameBitsInAnyShares(
        [&](int64_t k) {
          Problem shard = getProblem(scheme, 72, k, ElementType::F32);
          BlockAxis &blocks = shard.b.scale->blocking.columns;
          blocks.origin = 96 % blocks.size;
          if (shard.a.scale)
            shard.a.scale->blocking.columns.origin = blocks.origin;
          return shard;
        },
        0);
    expectSameBitsInAnyShares(
        [&](int64_t k) {
          Problem gated = getProblem(scheme, 256, k);
          gated.gate = GatedActivation::Silu;
          gated.quantization =
              findScheme("silu-mul-fp8")->getProblem(0, 256).quantization;
          return gated;
        },
        1);
  }
}

TEST(Batch, ChunksThatUnderflowGiveOneZero) {
  if (!getArchitecture().hasClusters)
    GTEST_SKIP() << "K has chunks only with clusters";
  for (int64_t k : {512, 1024}) {
    Problem problem = getProblem("fp8-block", 64, k, ElementType::F32);
    problem.batchInvariant = true;
    // Each partial sum is a quarter of the least float, and rounds to -0.
    Operands operands = makeOnes(problem, 1);
    operands[Operand::A].fill(-0x1p-9F);
    operands[Operand::AScale].fill(0x1p-75F);
    operands[Operand::BScale].fill(0x1p-74F);
    Outputs outputs = expectSameBits(operands, drawShares(problem, 0));
    EXPECT_FALSE(std::signbit(outputs.at(Operand::Out).get(0, 0)));
  }
}

// Tuning files hold such tiles, from before K had chunks.
TEST(Batch, TilesWithNoRoomForTotalsKeepTheBits) {
  if (!getArchitecture().hasWgmma)
    GTEST_SKIP() << "these are Hopper's tiles";
  for (auto [scheme, tile] :
       {std::pair("w4a16", "tile = [256, 128, 64], warpgroups = 2"),
        {"fp8-block", "tile = [256, 128, 128], warpgroups = 2"}}) {
    Problem problem = getProblem(scheme, 256, 1024);
    problem.batchInvariant = true;
    // On a card, each block has several tiles, and paces their stores.
    expectSameBits(take(makeRandomOperands(problem, isOnGpu() ? 40000 : 260)),
                   {"split_k = 2", "split_k = 1", tile});
  }
}

TEST(Batch, ExpertsAndEndingsAreInvariant) {
  for (const char *scheme : {"fp8-block", "w4a16"})
    for (MoeLayout moeLayout :
         {MoeLayout::None, MoeLayout::Masked, MoeLayout::Contiguous}) {
      SCOPED_TRACE(
          formatv("{0}, {1}", scheme, static_cast<int>(moeLayout)).str());
      Problem problem = withExperts(getProblem(scheme, 256, 512), moeLayout, 2);
      if (moeLayout != MoeLayout::None)
        expectInvariance(problem);
      problem.gate = GatedActivation::Silu;
      if (moeLayout == MoeLayout::None)
        expectInvariance(problem);
      problem.quantization =
          findScheme("silu-mul-fp8")->getProblem(0, 256).quantization;
      expectInvariance(problem);
    }
}

/// Runs each kernel on both sides of each M at which the plan changes.
static void expectSoundPlan(const Problem &problem) {
  KernelPlan plan = take(planKernels(problem, {}));
  EXPECT_THAT(plan.schedules.size(),
              testing::AllOf(testing::Gt(1U), testing::Le(maxLayerKernels)));
  ASSERT_EQ(plan.ranges.back().first, maxExtent);
  std::vector<std::unique_ptr<DeviceKernel>> kernels;
  kernels.reserve(plan.schedules.size());
  for (const std::string &schedule : plan.schedules)
    kernels.push_back(take(loadKernel(problem, 1, schedule)));

  const int64_t mostRows = isOnGpu() ? 16384 : 256;
  Operands layer = take(makeRandomOperands(problem, 1));
  int64_t first = 1;
  for (auto [last, index] : plan.ranges) {
    ASSERT_LE(first, last);
    for (int64_t m : {first, last}) {
      EXPECT_EQ(plan.getSchedule(m), plan.schedules[index]);
      if (m > mostRows)
        continue;
      Operands batch = take(redrawActivations(layer, m));
      EXPECT_TRUE(isCorrect(batch, run(*kernels[index], batch)))
          << "M = " << m << ", " << plan.schedules[index];
    }
    first = last + 1;
  }
}

TEST(Batch, PlannedKernelsAreCorrectWhereTheyChange) {
  for (const char *scheme : {"fp8-block", "w4a16", "w4a8-group"}) {
    SCOPED_TRACE(scheme);
    expectSoundPlan(getProblem(scheme, isOnGpu() ? 4096 : 192, 512));
  }
}

TEST(Batch, PlannedKernelsAreInvariant) {
  Problem problem = getProblem("w4a16", 4096, 4096, ElementType::F32);
  if (!isOnGpu())
    problem = getProblem("w4a16", 192, 1024, ElementType::F32);
  problem.batchInvariant = true;
  Probe probe(problem);
  std::set<Row> results;
  for (const std::string &schedule : take(planKernels(problem, {})).schedules)
    results.merge(probe.send(5, schedule));
  EXPECT_EQ(results.size(), 1U);
}
