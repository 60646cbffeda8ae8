//===- EpilogueTest.cpp - Any epilogue, fused and apart -------------------===//

#include "ApiLayer.h"
#include "RandomEpilogue.h"
#include "Simulator/Trial.h"
#include "qgemm/Compiler/Edit.h"
#include "qgemm/Compiler/Program.h"
#include "qgemm/Harness/ProgramRun.h"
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

static void checkEpilogue(uint64_t seed) {
  Dice dice(seed);
  Problem gemm = drawGemm(dice);
  // Only then is the order of a sum the same under any schedule.
  gemm.batchInvariant = dice.oneIn(2) && !gemm.fastAccumulation;
  int64_t m = drawExtent(dice, 150);
  Source source = drawEpilogue(dice, gemm);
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
    checkEpilogue(seed);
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
