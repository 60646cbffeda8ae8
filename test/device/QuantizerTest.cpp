//===- QuantizerTest.cpp - Quantisers and gates with no GEMM -----------===//

#include "Flavors.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using enum ElementType;
using enum MoeLayout;

static Problem getLone(StringRef scheme, int64_t columns,
                       const QuantizerVariant &options = {},
                       ElementType type = BF16) {
  return findScheme(scheme)->getProblem(
      0, columns, {.activations = type, .quantizer = options});
}

TEST_P(EachForm, IsCorrectDenseAndMasked) {
  for (ElementType type : {BF16, F16}) {
    EXPECT_TRUE(isCorrect(getProblem(type == F16 ? 1152 : 640, type), 131));
    EXPECT_TRUE(isCorrect(withExperts(getProblem(256, type), Masked, 4), 140,
                          {3, 0, 140, 129}));
  }
}

TEST_P(RaggedForm, TakesOddWidths) {
  for (int64_t columns : {1, 71, 232})
    EXPECT_TRUE(isCorrect(getProblem(columns), 5));
  for (int64_t columns : {204, 464})
    EXPECT_TRUE(isCorrect(withExperts(getProblem(columns, F16), Masked, 3), 35,
                          {1, 0, 35}));
}

TEST_P(RaggedForm, OneKernelTakesAnyM) {
  Problem problem = getProblem(384);
  auto kernel = take(loadKernel(problem, 16));
  ASSERT_OK(kernel->launch({.m = 0}, Ordering::Dependent));
  for (int64_t m : {1, 3, 5, 129}) {
    Operands operands = take(makeRandomOperands(problem, m));
    EXPECT_TRUE(isCorrect(operands, runAll(*kernel, operands)));
  }
}

TEST_P(EachForm, TakesManyExperts) {
  EXPECT_TRUE(isCorrect(withExperts(getProblem(128), Masked, 70), 3));
  if (isOnGpu())
    EXPECT_TRUE(isCorrect(withExperts(getProblem(128), Masked, maxExperts), 9));
}

TEST_P(EachForm, ClampsCountsAndWritesNothingForNone) {
  Problem problem = withExperts(getProblem(128), Masked, 3);
  auto kernel = take(loadKernel(problem, 20));
  Operands operands = take(makeRandomOperands(problem, 20, 0, {0, 0, 0}));
  EXPECT_TRUE(isCorrect(operands, runAll(*kernel, operands)));
  operands = take(makeRandomOperands(problem, 20, 0, {0, 20, 20}));
  for (auto [expert, count] : enumerate(std::array{-7.0F, 0x1p31F, 21.0F}))
    operands[Operand::Groups].set(0, expert, count);
  EXPECT_TRUE(isCorrect(operands, runAll(*kernel, operands)));
}

TEST_P(EachForm, BlocksTakeManyItems) {
  SKIP_WITHOUT_GPU("it takes 2e7 values");
  EXPECT_TRUE(isCorrect(getProblem(7168), 1500));
  EXPECT_TRUE(isCorrect(withExperts(getProblem(2048, F16), Masked, 6), 1500));
}

TEST(Quantizers, TakeLongRows) {
  for (int64_t columns : {2064, 7168, 20001, isOnGpu() ? 1 << 18 : 33000})
    EXPECT_TRUE(isCorrect(getLone("quant-int8", columns, {.sums = F32}), 3));
}

TEST(Quantizers, FindAZeroPointBehindAGate) {
  EXPECT_TRUE(
      isCorrect(getLone("silu-mul-fp8", 4112,
                        {.codes = S8, .blocking = perRow, .hasZero = true}),
                5));
}

/// Rows that hold `values`, and then zeros. With a `leader`, each 16 begin with
/// it.
static Operands layOut(const Problem &problem, ArrayRef<float> values,
                       std::optional<float> leader = std::nullopt) {
  std::vector<float> all;
  for (float value : values) {
    if (leader && all.size() % 16 == 0)
      all.push_back(*leader);
    all.push_back(value);
  }
  int64_t width = problem.getOutputColumns();
  Operands operands =
      makeOnes(problem, divideCeilSigned(std::ssize(all), width));
  all.resize(operands.m * width);
  for (int64_t index : seq(std::ssize(all)))
    operands[Operand::A].set(index / width, index % width, all[index]);
  return operands;
}

TEST(Encoders, RoundEveryValueUnderAGivenScale) {
  for (ElementType type : {BF16, F16}) {
    for (QuantizerVariant options : {QuantizerVariant{.codes = E4M3},
                                     {.codes = E5M2},
                                     {.codes = E4M3, .recipe = Recipe::Divide},
                                     {.codes = S8},
                                     {.codes = S8, .tiesAway = true}}) {
      options.isStatic = true;
      Operands operands =
          layOut(getLone("quant-fp8", 1024, options, type), listValues(type));
      auto kernel = take(loadKernel(*operands.kernel, operands.m));
      // The last puts the value 1 just below a tie.
      for (float scale : {1.0F, 0.3F, 0x1.000002p1F}) {
        operands[Operand::GivenScale].fill(scale);
        EXPECT_TRUE(isCorrect(operands, runAll(*kernel, operands))) << scale;
      }
    }
  }
}

TEST(Encoders, RoundEveryValueToE2M1) {
  for (ElementType type : {BF16, F16}) {
    // Under a scale of 1, which 6.25 rounds to, values are their own codes.
    std::vector<float> values = listValues(type);
    std::erase_if(values, [](float value) { return std::abs(value) > 6.25F; });
    Operands operands =
        layOut(getLone("quant-nvfp4", 1024, {}, type), values, 6.25F);
    EXPECT_TRUE(isCorrect(operands, runAll(operands)));
  }
}

TEST(Encoders, TakeBlocksOfEverySize) {
  for (ElementType type : {BF16, F16}) {
    std::vector<Problem> problems{
        getLone("quant-nvfp4", 1024, {}, type),
        getLone("quant-fp8", 1024, {.layout = ScaleLayout::Packed}, type)};
    for (Recipe recipe : {Recipe::InverseScale, Recipe::InverseAmax,
                          Recipe::Ratio, Recipe::Divide})
      problems.push_back(getLone("quant-fp8", 1024,
                                 {.blocking = perGroup(16), .recipe = recipe},
                                 type));
    for (const Problem &problem : problems) {
      Operands operands = layOut(problem, listValues(type));
      EXPECT_TRUE(isCorrect(operands, runAll(operands)));
    }
  }
}

TEST(Gates, TakeEveryValue) {
  for (ElementType type : {BF16, F16}) {
    for (GatedActivation gate :
         {GatedActivation::Silu, GatedActivation::RoundedSilu}) {
      Problem problem = getLone("silu-mul", 2048, {}, type);
      problem.gate = gate;
      Operands operands = layOut(problem, listValues(type));
      // Above 1, the largest products overflow.
      for (int64_t row : seq(operands.m))
        for (int64_t column : seq(1024, 2048))
          operands[Operand::A].set(row, column, (column % 7 - 3) * 0.7F);
      EXPECT_TRUE(isCorrect(operands, runAll(operands)));
    }
  }
}

TEST(Quantizers, ZeroAndTinyBlocksMultiplyToFiniteValues) {
  for (auto [scheme, quantizer] :
       {std::pair{"fp8-block", "quant-fp8"}, {"w8a8", "quant-int8"}}) {
    Operands product = take(makeRandomOperands(getProblem(scheme, 64, 256), 3));
    Operands input = makeOnes(
        getLone(quantizer, 256, {.blocking = product.gemm.a.scale->blocking}),
        3);
    for (int64_t column : seq(256)) {
      input[Operand::A].set(0, column, 0);
      input[Operand::A].set(1, column, 1e-37F);
    }
    Outputs quantized = take(runAll(input));
    EXPECT_TRUE(isCorrect(input, quantized));
    product[Operand::A] = quantized[Operand::Out];
    product[Operand::AScale] = quantized[Operand::OutScale];
    Matrix output = take(run(product));
    EXPECT_TRUE(isCorrect(product, output));
    for (int64_t column : seq(64)) {
      EXPECT_EQ(output.get(0, column), 0);
      EXPECT_TRUE(std::isfinite(output.get(1, column)));
    }
  }
}

TEST(Quantizers, ScalesRoundUpToPowersOfTwo) {
  // No 16-bit value is as near to a power of two as a floor can be.
  constexpr float exact = 448 * 0x1p-10F;
  for (auto [floor, scale] :
       {std::pair{exact, 0x1p-10}, {std::nextafter(exact, 1.0F), 0x1p-9}}) {
    Operands operands = makeOnes(
        getLone("quant-fp8", 128, {.powerOfTwo = true, .floor = floor}), 1);
    operands[Operand::A].fill(0.25);
    EXPECT_EQ(take(runAll(operands))[Operand::OutScale].get(0, 0), scale);
  }
}

TEST(Quantizers, OffsetsPassTwoToThe31) {
  SKIP_WITHOUT_GPU("it takes gigabytes");
  EXPECT_TRUE(isCorrect(getLone("silu-mul", 4096), 524416));
  for (StringRef scheme : {"quant-int8", "quant-nvfp4", "silu-mul-fp8"})
    EXPECT_TRUE(isCorrect(withExperts(getLone(scheme, 14336), Masked, 6), 49152,
                          {70, 0, 1, 300, 0, 200}));
}
