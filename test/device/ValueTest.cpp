//===- ValueTest.cpp - Values that break other libraries ------------------===//

#include "Flavors.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static constexpr ElementType f32 = ElementType::F32;

TEST(Values, SumsKeepTheirLowBits) {
  for (StringRef scheme : {"fp8-block", "fp8"}) {
    Operands operands = makeOnes(getProblem(scheme, 8, 16384, f32), 1);
    operands[Operand::A].set(0, 0, 256);
    operands[Operand::B].set(0, 0, 256);
    for (int64_t expectedM : {1, 4096}) {
      auto kernel = take(loadKernel(*operands.kernel, expectedM));
      EXPECT_NEAR(take(run(*kernel, operands)).get(0, 0), 81919, 128);
    }
  }
}

TEST(Values, ScalesMayBeNegative) {
  Operands operands = makeOnes(getProblem("fp8-block", 8, 256), 2);
  operands[Operand::B].fill(3);
  operands[Operand::BScale].set(0, 0, 0.5);
  operands[Operand::BScale].set(0, 1, -0.25);
  operands[Operand::AScale].set(1, 1, -1);
  Matrix output = take(run(operands));
  EXPECT_EQ(output.get(0, 7), 96);
  EXPECT_EQ(output.get(1, 7), 288);
}

TEST(Values, ScalesOfIntegersMayBeNegative) {
  for (StringRef scheme : {"w8a8", "w4a8-fp8"}) {
    Operands operands = makeOnes(
        findScheme(scheme)->getProblem(8, 256, {.blocking = perGroup(128)}), 2);
    operands[Operand::B].fill(3);
    operands[Operand::BScale].set(7, 0, 0.5);
    operands[Operand::BScale].set(7, 1, -0.25);
    operands[Operand::AScale].set(1, 0, -1);
    Matrix output = take(run(operands));
    EXPECT_EQ(output.get(0, 7), 96) << scheme.str();
    EXPECT_EQ(output.get(1, 7), -96) << scheme.str();
  }
  // A weight is (3 * 1 + 1) * -0.25.
  Operands groups = makeOnes(getProblem("w4a8-group", 8, 256), 1);
  groups[Operand::B].fill(3);
  groups[Operand::BOuterScale].fill(-0.25);
  EXPECT_EQ(take(run(groups)).get(0, 7), -256);
}

TEST(Values, AnOffsetMultipliesTheGivenSums) {
  Operands operands = makeOnes(getProblem("w4a8-channel", 8, 256, f32), 2);
  operands[Operand::B].fill(3);
  operands[Operand::BScale].fill(-0.5);
  operands[Operand::AScale].fill(2);
  operands[Operand::BOffset].set(7, 0, 5);
  operands[Operand::ASums].set(1, 0, -9);
  EXPECT_EQ(take(run(operands)).get(1, 7), 256 * 3 * -0.5 * 2 + 5 * -9);
}

TEST(Values, ScalesOfDecodedWeightsMayBeNegative) {
  for (StringRef scheme : {"w4a16", "w8a16", "w8a16-fp8", "nvfp4-a16"}) {
    for (ElementType type : {ElementType::BF16, ElementType::F16}) {
      Variant variant{.activations = type, .blocking = perGroup(128)};
      Operands operands =
          makeOnes(findScheme(scheme)->getProblem(8, 256, variant), 1);
      operands[Operand::B].fill(3);
      operands[Operand::BScale].set(7, 0, 0.5);
      operands[Operand::BScale].set(7, 1, -0.25);
      EXPECT_EQ(take(run(operands)).get(0, 7), 96) << scheme.str();

      variant.transposed = true;
      ASSERT_OK(
          operands.setKernel(findScheme(scheme)->getProblem(8, 256, variant)));
      operands = take(redrawActivations(operands, 1));
      operands[Operand::A].fill(1);
      EXPECT_EQ(take(run(operands)).get(0, 255), 3 * (7 - 0.25))
          << scheme.str();
    }
  }
}

TEST(Values, NothingIsNarrowedBeforeTheLastScale) {
  for (bool transposed : {false, true}) {
    Problem problem = findScheme("nvfp4-a16")
                          ->getProblem(256, 256,
                                       {.activations = ElementType::F16,
                                        .transposed = transposed});
    Operands operands = makeOnes(problem, 1);
    operands[Operand::A].fill(8);
    operands[Operand::B].fill(6);
    operands[Operand::BScale].fill(448);
    operands[Operand::BOuterScale].fill(0x1p-10);
    for (const char *schedule : {"split_k = 1", "split_k = 2"})
      EXPECT_EQ(take(run(*take(loadKernel(problem, 1, schedule)), operands))
                    .get(0, 255),
                5376);
  }
}

TEST(Values, ANaNScaleOfOneByteStaysANaN) {
  for (ElementType type : {ElementType::E4M3, ElementType::E8M0}) {
    Problem problem = getProblem("fp8", 8, 128);
    problem.a.scale->type = type;
    Operands operands = makeOnes(problem, 2);
    operands[Operand::AScale].getRow(1).front() = 0xFF;
    Matrix output = take(run(operands));
    EXPECT_EQ(output.get(0, 7), 128);
    EXPECT_TRUE(std::isnan(output.get(1, 7)));
  }
}

TEST(Values, ScalesMayOverflowTogetherInSomeRows) {
  for (StringRef scheme : {"fp8", "fp8-block"}) {
    Operands operands = makeOnes(getProblem(scheme, 8, 128, f32), 16);
    operands[Operand::A].fill(0x1p-9F);
    operands[Operand::B].fill(0x1p-9F);
    operands[Operand::BScale].fill(0x1p66F);
    // Rows 1 and 9 belong to one thread.
    bool inBlocks = scheme == "fp8-block";
    for (auto [row, scale] : {std::pair{1, 0x1p66F}, {9, 0x1p-120F}})
      operands[Operand::AScale].set(inBlocks ? 0 : row, inBlocks ? row : 0,
                                    scale);
    for (const char *schedule : {"swap = false", "swap = true"}) {
      Matrix output = take(
          run(*take(loadKernel(*operands.kernel, 16, schedule)), operands));
      EXPECT_EQ(output.get(0, 7), 0x1p55);
      EXPECT_EQ(output.get(1, 7), 0x1p121);
      EXPECT_EQ(output.get(9, 7), 0x1p-65);
    }
  }
}

TEST(Values, PaddingIsNotAWeight) {
  for (Variant variant :
       {Variant{.blocking = perGroup(16)},
        {.blocking = perGroup(128)},
        {.blocking = Blocking{.rows = {1}, .columns = {32, 20}}},
        {.blocking = perBlock, .transposed = true},
        {.blocking = perRow, .transposed = true}}) {
    variant.activations = ElementType::F16;
    variant.zeroPoint = ZeroPoint::Integer;
    int64_t rows = variant.blocking == perBlock ? 148 : 20;
    Operands operands =
        makeOnes(findScheme("w8a16")->getProblem(rows, 148, variant), 1);
    operands[Operand::A].fill(0.125);
    operands[Operand::B].fill(201);
    operands[Operand::BZero].fill(200);
    operands[Operand::BScale].fill(400);
    EXPECT_EQ(take(run(operands)).get(0, 7), 50 * operands.gemm.k);
  }
}

TEST(Values, ARowOfZerosGivesExactlyZero) {
  Operands operands =
      take(makeRandomOperands(getProblem("fp8-block", 64, 256), 3));
  llvm::fill(operands[Operand::A].getRow(1), 0);
  std::vector<double> row(64);
  take(run(operands)).read(1, 0, row);
  EXPECT_THAT(row, testing::Each(0));
}

static void expectEveryPairOfCodes(ElementType aType, ElementType bType) {
  std::vector<float> as = listValues(aType);
  std::vector<float> bs = listValues(bType);
  Problem problem = getProblem("fp8-block", std::ssize(bs), 16, f32);
  problem.a.codes = aType;
  problem.b.codes = bType;
  Operands operands = makeOnes(problem, std::ssize(as));
  for (auto [operand, codes] : {std::pair{Operand::A, as}, {Operand::B, bs}}) {
    operands[operand].fill(0);
    for (auto [row, code] : enumerate(codes))
      operands[operand].set(row, 5, code);
  }
  Matrix output = take(run(operands));
  for (auto [row, a] : enumerate(as))
    for (auto [column, b] : enumerate(bs))
      ASSERT_EQ(output.get(row, column), a * b)
          << getName(aType) << ' ' << a << " * " << getName(bType) << ' ' << b;
}

TEST(Values, EveryCodeIsReadExactly) {
  using enum ElementType;
  for (ElementType a : {E4M3, E5M2})
    for (ElementType b : {E4M3, E5M2})
      expectEveryPairOfCodes(a, b);
  expectEveryPairOfCodes(S8, S8);
}

namespace {
class EveryScale : public testing::TestWithParam<ElementType> {
protected:
  /// The simulator takes a sample that still has each exponent and sign.
  std::vector<float> scales = listValues(GetParam(), isOnGpu() ? 1 : 127);
  int64_t count = std::ssize(scales);
};
} // namespace

/// Ones, except that only the first product of each sum counts.
static Operands makeSingleProducts(const Problem &problem, int64_t m) {
  Operands operands = makeOnes(problem, m);
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < m; ++row)
    operands[Operand::A].set(row, 0, 1);
  return operands;
}

/// 4-bit codes become multiples of 2^-9 in FP8, and their scaled sum must fit
/// FP32 at that size. Only the least F32 scales lose bits to this.
static float getSingleProduct(const Problem &problem, float scale) {
  return problem.hasNarrowWeights() ? scale * 0x1p-9F * 0x1p9F : scale;
}

TEST_P(EveryScale, OfATokenArrivesExactly) {
  for (StringRef scheme : {"fp8-block", "fp8", "w8a8", "w4a8-fp8"}) {
    Problem problem = getProblem(scheme, 8, 256, f32);
    problem.a.scale->type = GetParam();
    Operands operands = makeSingleProducts(problem, count);
    bool transposed = problem.a.scale->blocking.columnMajor;
    for (auto [row, scale] : enumerate(scales))
      operands[Operand::AScale].set(transposed ? 0 : row, transposed ? row : 0,
                                    scale);
    Matrix output = take(run(operands));
    for (auto [row, scale] : enumerate(scales))
      ASSERT_THAT(output.get(row, 7),
                  testing::AnyOf(scale, getSingleProduct(problem, scale)))
          << scheme.str();
  }
}

TEST_P(EveryScale, OfAChannelArrivesExactly) {
  for (StringRef scheme : {"fp8", "w8a8", "w4a8-fp8"}) {
    Problem problem = getProblem(scheme, count, 16, f32);
    problem.b.scale->type = GetParam();
    Operands operands = makeSingleProducts(problem, 1);
    for (auto [row, scale] : enumerate(scales))
      operands[Operand::BScale].set(row, 0, scale);
    Matrix output = take(run(operands));
    for (auto [column, scale] : enumerate(scales))
      ASSERT_THAT(output.get(0, column),
                  testing::AnyOf(scale, getSingleProduct(problem, scale)))
          << scheme.str();
  }
}

TEST_P(EveryScale, OfAWeightBlockArrivesExactly) {
  // Row m of A picks out block m of K.
  constexpr int64_t blocks = 8;
  Problem problem = getProblem(
      "fp8-block", 128 * divideCeilSigned(count, blocks), 128 * blocks, f32);
  problem.b.scale->type = GetParam();
  Operands operands = makeOnes(problem, blocks);
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < blocks; ++row)
    operands[Operand::A].set(row, 128 * row, 1);
  for (auto [index, scale] : enumerate(scales))
    operands[Operand::BScale].set(index / blocks, index % blocks, scale);
  Matrix output = take(run(operands));
  for (auto [index, scale] : enumerate(scales))
    ASSERT_EQ(output.get(index % blocks, index / blocks * 128), scale);
}

INSTANTIATE_TEST_SUITE_P(Values, EveryScale,
                         testing::Values(f32, ElementType::BF16,
                                         ElementType::F16),
                         [](const auto &info) {
                           return std::string(getName(info.param));
                         });

/// The error of the sums alone, since an F32 output adds almost none.
static double measureError(StringRef scheme, int64_t k, bool fast,
                           const std::string &schedule) {
  Problem problem = getProblem(scheme, isOnGpu() ? 1024 : 64, k, f32);
  problem.fastAccumulation = fast;
  Operands operands = take(makeRandomOperands(problem, isOnGpu() ? 128 : 16));
  auto kernel = take(loadKernel(problem, operands.m, schedule));
  Check check = Check::compare(Reference::compute(operands),
                               take(run(*kernel, operands)));
  EXPECT_TRUE(check.passed()) << check.describe();
  std::printf("%s, K = %lld%s: error %.2e\n", scheme.str().c_str(),
              static_cast<long long>(k), fast ? ", fast" : "", check.error);
  return check.error;
}

TEST(Accumulation, ErrorStaysSmallInALongSum) {
  for (StringRef scheme : {"fp8-block", "fp8", "w4a8-fp8", "mxfp4-fp8"})
    for (const char *schedule : {"", "split_k = 1"})
      EXPECT_LE(measureError(scheme, 16384, /*fast=*/false, schedule), 2e-4);
}

TEST(Accumulation, ErrorGrowsWithKInFastMode) {
  // Splitting K would shorten the sums.
  double shortSum = measureError("fp8", 1024, /*fast=*/true, "split_k = 1");
  double longSum = measureError("fp8", 16384, /*fast=*/true, "split_k = 1");
  EXPECT_GT(shortSum, 2e-4);
  EXPECT_GT(longSum, 3 * shortSum);
}
