//===- CheckTest.cpp - The check notices wrong outputs --------------------===//

#include "Matchers.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Reference/Check.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Support/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using testing::HasSubstr;

static Operands drawOperands(int64_t m, int64_t n, int64_t k) {
  return take(makeRandomOperands(findScheme("fp8-block")->getProblem(n, k), m));
}

/// What a perfect kernel writes.
static Matrix getRoundedOutput(const Operands &operands) {
  Reference reference = Reference::compute(operands);
  Matrix output =
      take(Matrix::create(operands.signature[Operand::Out], operands.m));
  for (int64_t row : reference.rows)
    for (int64_t column : reference.columns)
      output.set(row, column, reference.getRow(row)[column].value);
  return output;
}

namespace {
class Checking : public testing::Test {
protected:
  Check check() const { return Check::compare(reference, output); }

  Operands operands = drawOperands(100, 256, 512);
  Reference reference = Reference::compute(operands);
  Matrix output = getRoundedOutput(operands);
};
} // namespace

TEST_F(Checking, PassesRoundingAlone) {
  EXPECT_TRUE(check().passed());
  EXPECT_NEAR(check().error, 1.66e-3, 0.1e-3);
}

TEST_F(Checking, FindsOneRowThatIsOnePercentOut) {
  for (int64_t column : reference.columns)
    output.set(57, column, 1.01 * output.get(57, column));
  EXPECT_LT(check().error, check().bound);
  EXPECT_FALSE(check().passed());
  EXPECT_EQ(check().worstRow, 57);
}

TEST_F(Checking, FindsOneWrongElement) {
  output.set(3, 200, output.get(3, 200) + 0.25);
  EXPECT_FALSE(check().passed());
}

TEST_F(Checking, FindsANeighboursScale) {
  operands[Operand::AScale].set(2, 9, operands[Operand::AScale].get(2, 10));
  output = getRoundedOutput(operands);
  EXPECT_FALSE(check().passed());
  EXPECT_EQ(check().worstRow, 9);
}

TEST_F(Checking, FindsAnInfinity) {
  llvm::copy(std::array<uint8_t, 2>{0x80, 0x7F}, output.getRow(5).begin());
  EXPECT_FALSE(check().passed());
}

TEST_F(Checking, FindsAnUnwrittenRowOutsideTheSample) {
  reference = Reference::compute(operands, 1);
  EXPECT_THAT(check().describe(), HasSubstr("sample of 32 rows by 32 columns"));
  int64_t row = 0;
  while (is_contained(reference.rows, row))
    ++row;
  llvm::fill(output.getRow(row), poisonByte);
  EXPECT_FALSE(check().passed());
  EXPECT_EQ(check().nanCount, 256);
  EXPECT_EQ(check().firstNanRow, row);
  EXPECT_TRUE(
      Check::compare(reference, output, Check::Scope::SampledRows).passed());
}

TEST_F(Checking, ARowOfZerosMustBeExact) {
  llvm::fill(operands[Operand::A].getRow(7), 0);
  reference = Reference::compute(operands);
  output = getRoundedOutput(operands);
  EXPECT_TRUE(check().passed());
  output.set(7, 0, 1e-30);
  EXPECT_FALSE(check().passed());
}

TEST(Check, NoBoundIsLooserThanPromised) {
  Problem problem = findScheme("fp8")->getProblem(1, maxExtent);
  EXPECT_EQ(getErrorBound(problem), 0x1p-8 + 0x1p-9);
  problem.output = ElementType::F32;
  EXPECT_EQ(getErrorBound(problem), 0x1p-24 + 0x1p-9);
  problem.fastAccumulation = true;
  EXPECT_EQ(getErrorBound(problem), 8e-3);
}

TEST(Check, TheBoundCountsAWeightsRoundings) {
  auto getBound = [](StringRef scheme, Variant variant) {
    variant.activations = ElementType::F16;
    return getErrorBound(findScheme(scheme)->getProblem(4096, 4096, variant));
  };
  constexpr double rounding = 0x1p-11 * (1 + 2.0 / 64);
  double exact = getBound("f16", {});
  EXPECT_EQ(exact, 0x1p-11 + 264 * 0x1p-22);
  EXPECT_EQ(getBound("w8a16-fp8", {}), exact);
  EXPECT_EQ(getBound("w8a16-fp8", {.transposed = true}), exact + rounding);
  EXPECT_EQ(getBound("w4a16", {.zeroPoint = ZeroPoint::Integer}),
            exact + rounding);
  EXPECT_DOUBLE_EQ(getBound("w4a16", {.zeroPoint = ZeroPoint::Float}),
                   exact + rounding * std::sqrt(2));
  EXPECT_EQ(getErrorBound(findScheme("w4a16")->getProblem(
                1, 128, {.zeroPoint = ZeroPoint::Float})),
            8e-3);
}

TEST(Check, IntegerSumsAreAllowedOnlyTheRoundingsOfTheirScales) {
  auto getBound = [](StringRef scheme, const Variant &variant = {}) {
    Problem problem = findScheme(scheme)->getProblem(4096, 4096, variant);
    problem.output = ElementType::F32;
    return getErrorBound(problem) * 0x1p24;
  };
  for (StringRef scheme : {"w8a8", "w4a8-channel", "w4a8-group"})
    EXPECT_EQ(getBound(scheme), 9);
  EXPECT_EQ(getBound("w8a8", {.blocking = perGroup(128)}), 9 + 128);
}

/// QServe's epilogue in FP32, with the codes' product first rounded to `type`.
static Check checkCancellingTerms(ElementType type, ElementType output) {
  Problem problem = findScheme("w4a8-channel")->getProblem(64, 4096);
  problem.output = output;
  Operands operands = take(makeRandomOperands(problem, 8));
  // Positive activations make both terms many times their difference.
  for (int64_t row = 0; row < operands.m; ++row) {
    double sum = 0;
    for (int64_t k = 0; k < problem.k; ++k) {
      double code = std::abs(operands[Operand::A].get(row, k));
      operands[Operand::A].set(row, k, code);
      sum += code * operands[Operand::AScale].get(row, 0);
    }
    operands[Operand::ASums].set(row, 0, sum);
  }

  Matrix found =
      take(Matrix::create(problem.describe(Operand::Out), operands.m));
  auto get = [&](Operand operand, int64_t row, int64_t column = 0) {
    return static_cast<float>(operands[operand].get(row, column));
  };
  for (int64_t row = 0; row < operands.m; ++row) {
    for (int64_t n = 0; n < problem.n; ++n) {
      double sum = 0;
      for (int64_t k = 0; k < problem.k; ++k)
        sum += get(Operand::A, row, k) * get(Operand::B, n, k);
      std::array<uint8_t, 4> bytes{};
      encode(type,
             static_cast<float>(sum) * get(Operand::BScale, n) *
                 get(Operand::AScale, row),
             bytes.data());
      decode(type, bytes.data(), sum);
      float term = get(Operand::BOffset, n) * get(Operand::ASums, row);
      found.set(row, n, static_cast<float>(sum) + term);
    }
  }
  return Check::compare(Reference::compute(operands), found);
}

TEST(Check, TermsThatCancelMayBeRoundedToFp32ButNoMoreCoarsely) {
  using enum ElementType;
  for (ElementType output : {F32, F16, BF16}) {
    Check check = checkCancellingTerms(F32, output);
    EXPECT_TRUE(check.passed()) << check.describe();
    EXPECT_FALSE(checkCancellingTerms(F16, output).passed()) << getName(output);
  }
}

/// Judges a kernel whose only error is to round each weight to `type`.
static Check checkRoundedWeights(int64_t n, ElementType type) {
  Problem problem = findScheme("w4a16")->getProblem(
      n, 128, {.activations = ElementType::F16, .blocking = perGroup(16)});
  problem.output = ElementType::F32;
  Operands operands = take(makeRandomOperands(problem, 20000));

  Operands rounded = operands;
  rounded.gemm.b = {type, std::nullopt, std::nullopt};
  rounded[Operand::B] =
      take(Matrix::create(rounded.gemm.describe(Operand::B), 1));
  std::vector<double> weights(problem.k);
  for (int64_t row = 0; row < n; ++row) {
    readWeights(operands, row, 0, weights);
    for (auto [column, weight] : enumerate(weights))
      rounded[Operand::B].set(row, column, weight);
  }
  Matrix output =
      take(Matrix::create(problem.describe(Operand::Out), operands.m));
  Reference product = Reference::compute(rounded);
  for (auto [index, element] : enumerate(product.elements))
    output.set(index / n, index % n, element.value);
  return Check::compare(Reference::compute(operands), output);
}

TEST(Check, ShortRowsMayRoundWeightsButNoMoreCoarsely) {
  for (int64_t n : {1, 4, 16, 64}) {
    Check check = checkRoundedWeights(n, ElementType::F16);
    EXPECT_TRUE(check.passed()) << check.describe();
    EXPECT_FALSE(checkRoundedWeights(n, ElementType::BF16).passed()) << n;
  }
}
