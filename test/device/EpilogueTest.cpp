//===- EpilogueTest.cpp - Any epilogue, fused and apart -------------------===//

#include "ApiLayer.h"
#include "RandomEpilogue.h"
#include "Simulator/Trial.h"
#include "qgemm/Compiler/Edit.h"
#include "qgemm/Compiler/Program.h"
#include "qgemm/Harness/ProgramRun.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Support/Scalars.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

/// Runs and checks each kernel, on the values that `whole` has.
static void runSteps(const Program &program, const Operands &whole,
                     function_ref<std::string(const Program::Step &)> schedule,
                     Outputs &outputs) {
  std::vector<std::unique_ptr<DeviceKernel>> kernels;
  ProgramRun run(getDevice());
  // Row kernels also take what lies between contiguous experts.
  int64_t padding = whole.signature.moeLayout == MoeLayout::Contiguous
                        ? whole.m - LiveRows(whole).count()
                        : 0;
  for (const Program::Step &step : program.steps) {
    std::string knobs = step.getGemm() ? schedule(step) : "";
    SCOPED_TRACE(step.text + knobs);
    ASSERT_OK(
        loadKernel(step, whole.m, knobs).moveInto(kernels.emplace_back()));
    Operands operands = take(Operands::create(step, whole.m));
    for (auto [own, outer] : step.bindings)
      if (whole.matrices.contains(outer))
        operands[own] = whole[outer];
    ASSERT_VALUE(check, run.runStep(*kernels.back(), operands, step.bindings));
    ASSERT_TRUE(check.passed() && check.skippedRows <= padding)
        << check.describe();
  }
  for (Operand operand : program.signature.getOutputs()) {
    auto [kernel, own] = run.findOutputs(operand).front();
    outputs[operand] = kernel->getOutputs().at(own);
  }
}

static Problem drawGemm(Dice &dice) {
  Problem gemm;
  do
    gemm = drawProblem(dice);
  while (gemm.n % 2 != 0 || gemm.k > 600 || !gemm.b.scale ||
         (isFp8(gemm.a.codes) && !gemm.a.scale));
  gemm.alignments = {};
  if (!gemm.b.hasGroupIndex && dice.oneIn(3))
    gemm = withExperts(
        gemm, dice.pick({MoeLayout::Masked, MoeLayout::Contiguous}), 3);
  return gemm;
}

static void checkEpilogue(uint64_t seed, bool reduces) {
  Dice dice(seed);
  Problem gemm = drawGemm(dice);
  if (reduces)
    gemm.n =
        static_cast<int64_t>(alignTo(gemm.n, dice.pick({32, 64, 128, 256})));
  if (reduces && gemm.moeLayout == MoeLayout::Masked && dice.oneIn(2))
    gemm.moeLayout = MoeLayout::Ragged;
  // Only then is the order of a sum the same under any schedule.
  gemm.batchInvariant = dice.oneIn(2) && !gemm.fastAccumulation;
  int64_t m = drawExtent(dice, 150);
  Source source = (reduces ? drawReductions : drawEpilogue)(dice, gemm);
  SCOPED_TRACE("seed " + std::to_string(seed) + ", M = " + std::to_string(m) +
               "\n" + source.text);
  if (isFp8(gemm.a.codes) && !getArchitecture().hasFp8)
    return;
  ASSERT_VALUE(fused, splitProgram(source));
  ASSERT_VALUE(whole, makeRandomOperands(fused, m, seed));

  Outputs together;
  ASSERT_NO_FATAL_FAILURE(runSteps(
      fused, whole,
      [&](const Program::Step &step) {
        std::vector<std::string> ranked =
            take(rankSchedules(step, getOptions(m)));
        return ranked[dice.oneIn(3) ? 0 : dice.below(std::ssize(ranked))];
      },
      together));
  if (!gemm.batchInvariant)
    return;
  Outputs apart;
  ASSERT_NO_FATAL_FAILURE(runSteps(
      take(splitProgram(source, {.separate = true})), whole,
      [](auto &) { return ""; }, apart));
  EXPECT_TRUE(haveSameBits(whole, together, apart));
  if (seed % 2 == 0)
    return;
  ApiLayer layer(source, m);
  EXPECT_TRUE(haveSameBits(whole, together,
                           take(runAll(layer, whole, getApiDevice()))));
}

using RandomEpilogues = testing::TestWithParam<uint64_t>;
static constexpr uint64_t shards = 8;
INSTANTIATE_TEST_SUITE_P(Shard, RandomEpilogues,
                         testing::Range(uint64_t{0}, shards));

TEST_P(RandomEpilogues, AreRightAndKeepTheirBitsApart) {
  for (uint64_t seed = GetParam() * 15; seed < (GetParam() + 1) * 15; ++seed)
    checkEpilogue(seed, /*reduces=*/false);
}

TEST_P(RandomEpilogues, ThatReduceAreRightAndKeepTheirBitsApart) {
  for (uint64_t seed = GetParam() * 15; seed < (GetParam() + 1) * 15; ++seed)
    checkEpilogue(seed, /*reduces=*/true);
}

/// What each GEMM does around an RMSNorm, after the one GEMM.
static constexpr const char *aroundNorm = R"(
  !rows = tensor<?x384xbf16>
  func.func @f(%y: !rows, %earlier: tensor<?x40xf32>, %residual: !rows,
               %gain: tensor<384xbf16>) -> (!rows, !rows, tensor<?x6xf32>) {
    %sum = qgemm.reduce add %earlier : tensor<?x40xf32> -> tensor<?x1xf32>
    %h = qgemm.map %y, %sum, %residual : !rows, tensor<?x1xf32>, !rows -> !rows {
    ^bb0(%value: f32, %factor: f32, %r: f32):
      %added = math.fma %value, %factor, %r : f32
      qgemm.yield %added
    }
    %scaled = qgemm.map %h, %gain : !rows, tensor<384xbf16> -> !rows {
    ^bb0(%value: f32, %factor: f32):
      %product = arith.mulf %value, %factor : f32
      qgemm.yield %product
    }
    %sums = qgemm.reduce add %h : !rows -> tensor<?x6xf32>
    return %scaled, %h, %sums : !rows, !rows, tensor<?x6xf32>
  })";

TEST(Reductions, AreRightUnderEachKindOfSchedule) {
  Source source =
      take(append(getProblem("bf16", 384, 1024), {"", aroundNorm}, 1));
  ASSERT_VALUE(program, splitProgram(source));
  ASSERT_EQ(program.steps.size(), 1U);
  for (const char *schedule :
       {"tile = [8, 64, 128], split_k = 2, teams = 2",
        "tile = [40, 128, 64], warpgroups = 2, split_k = 3, teams = 2",
        "tile = [64, 64, 64], swap = false, split_k = 2, teams = 3",
        "tile = [256, 64, 64], swap = false, warpgroups = 2, split_k = 1",
        "tile = [16, 256, 64], warpgroups = 1, split_k = 4", "multicast = a",
        "multicast = b"})
    for (int64_t m : {1, 75}) {
      Outputs outputs;
      runSteps(
          program, take(makeRandomOperands(program, m, m)),
          [&](auto &) { return schedule; }, outputs);
    }
}

TEST(Reductions, KeepTheirBitsWhenABlockTakesManyTiles) {
  Source source =
      take(append(getProblem("bf16", 384, 64), {"", aroundNorm}, 1));
  Operands operands = take(makeRandomOperands(take(summarize(source)), 50));
  ASSERT_VALUE(kernel,
               compile(source, 50, "tile = [16, 128, 64], warpgroups = 2"));
  ASSERT_VALUE(spread, runKernel(*createSimulator({}), kernel, operands));
  EXPECT_TRUE(isCorrect(operands, spread));
  ASSERT_VALUE(crowded,
               runKernel(*createSimulator({.seed = 1, .residentClusters = 1}),
                         kernel, operands));
  EXPECT_TRUE(haveSameBits(operands, spread, crowded));
}

static Source applyToRows(StringRef op) {
  return {"", formatv(R"(
    func.func @f(%x: tensor<?x256xf32>) -> tensor<?x256xf32> {{
      %y = qgemm.map %x : tensor<?x256xf32> -> tensor<?x256xf32> {{
      ^bb0(%a: f32):
        %b = {0} %a {1}
        qgemm.yield %b
      }
      return %y : tensor<?x256xf32>
    })",
                      op, op.starts_with("math") ? ": f32" : "")};
}

/// Of every size and both signs.
static Operands listEveryMagnitude(const Source &source) {
  std::vector<float> values = listValues(ElementType::F32);
  Operands operands =
      take(Operands::create(take(summarize(source)), std::ssize(values) / 256));
  encode(ElementType::F32, values, operands[Operand::A].getBytes().data());
  return operands;
}

TEST(Functions, KeepTheirStatedErrorEverywhere) {
  for (const char *op :
       {"math.sqrt", "math.rsqrt", "math.exp", "math.exp2", "math.expm1",
        "math.log", "math.log2", "math.log1p", "math.tanh", "math.erf",
        "qgemm.sigmoid", "qgemm.silu", "qgemm.gelu"}) {
    Operands operands = listEveryMagnitude(applyToRows(op));
    EXPECT_TRUE(isCorrect(operands, runAll(operands)));
  }
}

TEST(Functions, AreToldApartByTheReference) {
  Operands operands = listEveryMagnitude(applyToRows("qgemm.gelu"));
  EXPECT_FALSE(isCorrect(
      operands, runAll(*take(loadKernel(applyToRows("qgemm.silu"), operands.m)),
                       operands)));
}

TEST(Problems, HaveTheSignatureOfTheirIr) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    Computation written =
        seed % 2 == 0 ? drawProblem(dice) : drawLayerPart(dice);
    ASSERT_VALUE(read, splitProgram(written));
    EXPECT_TRUE(read.signature == written.signature &&
                read.operands == written.operands)
        << read.text;
  }
}
