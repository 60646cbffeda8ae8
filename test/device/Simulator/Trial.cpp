//===- Trial.cpp - One product with one schedule --------------------------===//

#include "Trial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <cstdlib>
#include <random>

using namespace qgemm;
using namespace qgemm::test;
using llvm::Expected;

namespace {

/// The standard's distributions differ between libraries; its engines do not.
class Dice {
public:
  explicit Dice(uint64_t seed) : engine(seed) {}

  int64_t below(int64_t limit) {
    return static_cast<int64_t>(engine() % limit);
  }
  bool oneIn(int64_t count) { return below(count) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

private:
  std::mt19937_64 engine;
};

} // namespace

static int64_t drawExtent(Dice &dice, int64_t most) {
  int64_t extent = 1 + dice.below(dice.oneIn(5) ? 24 : most);
  return llvm::alignTo(extent, dice.pick({1, 4, 16, 16, 128}));
}

static ElementType drawFloatType(Dice &dice) {
  return dice.pick({ElementType::BF16, ElementType::F16, ElementType::F32});
}

/// An origin is a multiple of `step`.
static BlockAxis drawAxis(Dice &dice, std::initializer_list<int64_t> sizes,
                          int64_t step) {
  BlockAxis axis{dice.pick(sizes)};
  if (!axis.isWhole() && dice.oneIn(4)) {
    step = std::max<int64_t>(step, dice.pick({1, 8, 16}));
    axis.origin = dice.below(axis.size) / step * step;
  }
  return axis;
}

static Format drawFormat(Dice &dice, std::initializer_list<int64_t> rowSizes,
                         bool changesAlongK) {
  Format format;
  if (dice.oneIn(12))
    return format;
  Scale &scale = format.scale.emplace();
  scale.type = dice.oneIn(3) ? drawFloatType(dice) : ElementType::F32;
  scale.blocking.rows = drawAxis(dice, rowSizes, 1);
  if (changesAlongK)
    scale.blocking.columns =
        drawAxis(dice, {128, 128, 128, 32, 64, 256, BlockAxis::whole}, 32);
  scale.blocking.columnMajor = dice.oneIn(2);
  if (dice.oneIn(6))
    format.outerScale = Scale{drawFloatType(dice), Blocking{}};
  return format;
}

static Problem drawFp8Problem(Dice &dice) {
  Problem problem;
  problem.n = drawExtent(dice, 400);
  problem.k = drawExtent(dice, 1200);
  bool changesAlongK = !dice.oneIn(3);
  problem.a =
      drawFormat(dice, {1, 1, 1, 1, 128, BlockAxis::whole}, changesAlongK);
  problem.b =
      drawFormat(dice, {128, 128, 128, 64, 1, BlockAxis::whole}, changesAlongK);
  problem.fastAccumulation = !changesAlongK && dice.oneIn(3);
  return problem;
}

/// Some variant of a scheme with 16-bit activations.
static Problem drawWideProblem(Dice &dice) {
  const Scheme &scheme =
      *findScheme(dice.pick({"w4a16", "w4a16", "w8a16", "w8a16-fp8",
                             "nvfp4-a16", "mxfp4-a16", "f16", "bf16"}));
  Variant variant{.transposed = dice.oneIn(4)};
  if (scheme.b.scale)
    variant.activations = dice.pick({ElementType::F16, ElementType::BF16});
  if (scheme.b.scale && scheme.b.codes != ElementType::E2M1) {
    if (dice.oneIn(3))
      variant.scaleType = drawFloatType(dice);
    variant.blocking = Blocking{
        drawAxis(dice, {1, 1, 1, 1, 128, BlockAxis::whole}, 1),
        drawAxis(dice, {128, 128, 64, 32, 16, 256, 96, BlockAxis::whole}, 1)};
  }
  if (isInteger(scheme.b.codes)) {
    using enum ZeroPoint;
    variant.zeroPoint = dice.pick({None, Integer, Float, Offset});
    BlockAxis groups = variant.blocking->columns;
    variant.actOrder = !groups.isWhole() && groups.origin == 0 && dice.oneIn(4);
  }
  int64_t rows = drawExtent(dice, 400);
  return scheme.getProblem(rows, drawExtent(dice, 800), variant);
}

static Problem drawProblem(Dice &dice) {
  Problem problem =
      dice.oneIn(2) ? drawFp8Problem(dice) : drawWideProblem(dice);
  if (dice.oneIn(3))
    problem.bias = drawFloatType(dice);
  problem.output = drawFloatType(dice);
  problem.constantWeights = dice.oneIn(2);
  for (Operand operand : problem.getOperands())
    if (dice.oneIn(8) && !(problem.needsPacking() && isWeight(operand)))
      problem.alignments[static_cast<size_t>(operand)] =
          std::max(dice.pick({1, 4, 16}),
                   getByteWidth(problem.getStorage(operand, 1).type));
  return problem;
}

/// Some of the knobs for which the search would try only one value.
static std::string drawKnobs(Dice &dice, const Problem &problem) {
  std::vector<std::string> knobs;
  auto sometimes = [&](const char *name, auto value) {
    if (dice.oneIn(2))
      knobs.push_back(llvm::formatv("{0} = {1}", name, value));
  };
  sometimes("stages", dice.pick({2, 3}));
  sometimes("band", dice.pick({1, 2, 3}));
  if (problem.a.codes == ElementType::E4M3)
    sometimes("promote", dice.pick({32, 64, 128, 128}));
  sometimes("stream", true);
  return llvm::join(knobs, ", ");
}

static Expected<Trial> drawTrial(uint64_t seed) {
  Dice dice(seed);
  Trial trial{
      .problem = drawProblem(dice), .m = drawExtent(dice, 300), .options = {}};
  // A kernel must be right for an M that it was not chosen for.
  trial.options.expectedM = dice.oneIn(4) ? drawExtent(dice, 1000) : trial.m;
  trial.options.schedule = drawKnobs(dice, trial.problem);
  Expected<std::vector<std::string>> schedules =
      rankSchedules(trial.problem, trial.options);
  if (!schedules)
    return schedules.takeError();
  trial.options.schedule =
      (*schedules)[dice.oneIn(6) ? 0 : dice.below(std::ssize(*schedules))];
  return trial;
}

static void checkTrial(uint64_t seed, TrialCheck check) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  ASSERT_VALUE(trial, drawTrial(seed));
  ASSERT_VALUE(source, writeSource(trial.problem));
  SCOPED_TRACE(llvm::formatv("\n{0}-m {1} --schedule '{2}'", source.text,
                             trial.m, trial.options.schedule)
                   .str());
  ASSERT_VALUE(kernel, trial.compile());
  ASSERT_VALUE(operands, makeRandomOperands(trial.problem, trial.m, seed));
  check(seed, kernel, operands);
}

void test::forEachTrial(uint64_t shard, TrialCheck check) {
  uint64_t count = 256;
  if (const char *text = std::getenv("QGEMM_TRIALS")) {
    ASSERT_TRUE(llvm::to_integer(text, count)) << "QGEMM_TRIALS is no number";
  }
  for (uint64_t seed = shard; seed < count; seed += trialShards)
    checkTrial(seed, check);
}

Expected<Matrix> test::runKernel(Device &device,
                                 std::shared_ptr<const Compilation> kernel,
                                 const Operands &operands) {
  Expected<std::unique_ptr<DeviceKernel>> loaded =
      device.load(std::move(kernel));
  if (!loaded)
    return loaded.takeError();
  return run(**loaded, operands, device);
}
