//===- ReferenceTest.cpp - The reference and its operands -----------------===//

#include "Matchers.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Reference/Reference.h"

#include <cmath>
#include <numeric>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static Problem getBlockProblem(int64_t n, int64_t k) {
  return findScheme("fp8-block")->getProblem(n, k);
}

static double getScale(const Operands &operands, Operand operand, int64_t row,
                       int64_t k) {
  const Scale *scale = operands.gemm.getScale(operand);
  if (!scale)
    return 1;
  row = scale->blocking.rows.getBlock(row);
  k = scale->blocking.columns.getBlock(k);
  return scale->blocking.columnMajor ? operands[operand].get(k, row)
                                     : operands[operand].get(row, k);
}

/// The definition, one term at a time.
static double multiply(const Operands &operands, int64_t m, int64_t n) {
  double sum = operands.gemm.bias ? operands[Operand::Bias].get(0, n) : 0;
  for (int64_t k = 0; k < operands.gemm.k; ++k)
    sum += operands[Operand::A].get(m, k) * operands[Operand::B].get(n, k) *
           getScale(operands, Operand::AScale, m, k) *
           getScale(operands, Operand::AOuterScale, m, k) *
           getScale(operands, Operand::BScale, n, k) *
           getScale(operands, Operand::BOuterScale, n, k);
  return sum;
}

TEST(Reference, GivesAKnownValue) {
  Operands operands = take(Operands::create(getBlockProblem(1, 256), 1));
  operands[Operand::A].fill(1);
  operands[Operand::AScale].fill(1);
  operands[Operand::B].fill(3);
  operands[Operand::BScale].set(0, 0, 0.5);
  operands[Operand::BScale].set(0, 1, -0.25);
  EXPECT_EQ(Reference::compute(operands).getRow(0)[0].value, 96);
}

TEST(Reference, MatchesTheDefinitionOnRandomProblems) {
  uint64_t state = 0;
  auto draw = [&](int64_t count) {
    return static_cast<int64_t>(scramble(state++) % count);
  };
  auto drawAxis = [&] {
    int64_t size = std::array{0, 1, 24, 128}[draw(4)];
    return BlockAxis{size, size == 0 ? 0 : draw(size)};
  };
  for (int trial = 0; trial < 30; ++trial) {
    Problem problem = getBlockProblem(1 + draw(80), 1 + draw(400));
    for (Format *format : {&problem.a, &problem.b}) {
      format->scale = {draw(2) ? ElementType::F32 : ElementType::BF16,
                       {drawAxis(), drawAxis(), draw(2) == 0}};
      if (draw(2))
        format->outerScale = {ElementType::F32, perTensor};
    }
    if (draw(2))
      problem.bias = ElementType::F16;
    Operands operands = take(makeRandomOperands(problem, 1 + draw(80), trial));
    Reference reference = Reference::compute(operands);
    ASSERT_FALSE(reference.isSampled());
    for (int probe = 0; probe < 50; ++probe) {
      int64_t m = draw(operands.m);
      int64_t n = draw(problem.n);
      ASSERT_NEAR(reference.getRow(m)[n].value, multiply(operands, m, n), 1e-12)
          << "trial " << trial;
    }
  }
}

TEST(Reference, AppliesEveryFactorOfAWeightInOrder) {
  Variant variant{
      .blocking = perGroup(1), .zeroPoint = ZeroPoint::Float, .actOrder = true};
  for (bool transposed : {false, true}) {
    variant.transposed = transposed;
    Problem problem = findScheme("w4a16")->getProblem(1, 2, variant);
    problem.b.offset = problem.b.scale;
    problem.b.outerScale = Scale{ElementType::F32, perTensor};
    Operands operands = take(Operands::create(problem, 1));
    operands[Operand::A].fill(2);
    operands[Operand::BOuterScale].fill(10);
    for (auto [operand, first, second] : {std::tuple{Operand::B, 15.0F, 3.0F},
                                          {Operand::BGroupIndex, 1, 0},
                                          {Operand::BZero, 0.5, 7},
                                          {Operand::BScale, 4, -2},
                                          {Operand::BOffset, 1, 3}}) {
      operands[operand].set(0, 0, first);
      operands[operand].set(0, 1, second);
    }
    std::vector<double> outputs;
    for (const auto &element : Reference::compute(operands).elements)
      outputs.push_back(element.value);
    // The weights are ((15 - 7) * -2 + 3) * 10 and ((3 - 0.5) * 4 + 1) * 10.
    EXPECT_EQ(outputs,
              (transposed ? std::vector{-260.0, 220.0} : std::vector{-40.0}));
  }
}

TEST(Reference, SubtractsAZeroAndTakesTheGivenSums) {
  Operands operands = take(Operands::create(
      findScheme("w4a8-channel")->getProblem(1, 300, {.activationZero = true}),
      1));
  for (auto [operand, value] : {std::pair{Operand::A, 5.0F},
                                {Operand::AZero, -2},
                                {Operand::AScale, 0.5},
                                {Operand::ASums, 11},
                                {Operand::B, 3},
                                {Operand::BScale, 4},
                                {Operand::BOffset, -6}})
    operands[operand].fill(value);
  EXPECT_EQ(Reference::compute(operands).elements[0].value,
            300 * 7 * 0.5 * 3 * 4 - 6 * 11);
}

TEST(Reference, ASampleOfATransposedProductMatchesTheDefinition) {
  Operands operands = take(makeRandomOperands(
      findScheme("w4a16")->getProblem(300, 999, {.transposed = true}), 40));
  Reference reference = Reference::compute(operands, 1 << 21);
  ASSERT_TRUE(reference.isSampled());
  for (auto [element, n] : zip_equal(reference.getRow(0), reference.columns)) {
    double sum = 0;
    for (int64_t k = 0; k < 300; ++k)
      sum += operands[Operand::A].get(0, k) * operands[Operand::B].get(k, n) *
             operands[Operand::BScale].get(k, n / 128);
    ASSERT_NEAR(element.value, sum, 1e-12);
  }
}

TEST(Reference, ASampleHoldsTheEdgesAndKeepsToItsBudget) {
  Operands operands = take(makeRandomOperands(getBlockProblem(999, 512), 777));
  constexpr int64_t budget = 1 << 21;
  Reference reference = Reference::compute(operands, budget);
  EXPECT_TRUE(reference.isSampled());
  EXPECT_LE(std::ssize(reference.elements) * 512, budget);
  EXPECT_THAT(reference.rows, testing::IsSupersetOf({0, 776}));
  EXPECT_THAT(reference.columns, testing::IsSupersetOf({0, 998}));
  for (auto [index, m] : enumerate(reference.rows))
    EXPECT_NEAR(reference.getRow(index)[20].value,
                multiply(operands, m, reference.columns[20]), 1e-12);
}

TEST(RandomOperands, FollowTheirSeed) {
  auto drawWeights = [](uint64_t seed) {
    return take(makeRandomOperands(getBlockProblem(200, 300), 1,
                                   seed))[Operand::B]
        .getBytes()
        .vec();
  };
  EXPECT_EQ(drawWeights(1), drawWeights(1));
  EXPECT_NE(drawWeights(1), drawWeights(2));
}

TEST(RandomOperands, UseTheCodesRangeAndGiveOutputsNearOne) {
  Operands operands = take(makeRandomOperands(getBlockProblem(256, 1024), 16));
  std::vector<double> block(128);
  operands[Operand::A].read(3, 256, block);
  EXPECT_THAT(block, testing::Contains(testing::AnyOf(448, -448)));
  double squares = 0;
  for (const auto &element : Reference::compute(operands).elements)
    squares += element.value * element.value;
  EXPECT_NEAR(std::sqrt(squares / (16 * 256)), 1, 0.3);
}

TEST(RandomOperands, EveryWeightFormatQuantisesTheSameValues) {
  constexpr int64_t k = 128;
  auto drawRow = [&](StringRef scheme, ZeroPoint kind) {
    Problem problem = findScheme(scheme)->getProblem(
        1, k, {.blocking = perRow, .zeroPoint = kind});
    std::vector<double> row(k);
    readWeights(take(makeRandomOperands(problem, 1)), 0, 0, row);
    return row;
  };
  std::vector<double> exact = drawRow("bf16", ZeroPoint::None);
  auto dot = [](ArrayRef<double> left, ArrayRef<double> right) {
    return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
  };
  using enum ZeroPoint;
  for (auto [scheme, kind] : {std::pair{"w4a16", None},
                              {"w4a16", Integer},
                              {"w4a16", Float},
                              {"w4a16", Offset},
                              {"w4a8-channel", None},
                              {"w4a8-group", None},
                              {"w8a16", Integer},
                              {"w8a16-fp8", None},
                              {"nvfp4-a16", None},
                              {"mxfp4-a16", None}}) {
    std::vector<double> row = drawRow(scheme, kind);
    EXPECT_GT(dot(row, exact) / std::sqrt(dot(row, row) * dot(exact, exact)),
              0.99)
        << scheme;
    EXPECT_NEAR(std::sqrt(dot(row, row)), 1.25, 1) << scheme;
  }
}

TEST(RandomOperands, TwoLevelsKeepEveryWeightInInt8) {
  for (ElementType codes : {ElementType::U4, ElementType::S4}) {
    for (bool hasOffset : {false, true}) {
      Problem problem =
          findScheme("w4a8-group")
              ->getProblem(2000, 65,
                           {.blocking = perGroup(32), .weights = codes});
      if (!hasOffset)
        problem.b.offset.reset();
      Operands operands = take(makeRandomOperands(problem, 1));
      operands[Operand::BOuterScale].fill(1);
      std::vector<double> weights(problem.n * problem.k);
      for (int64_t row = 0; row < problem.n; ++row)
        readWeights(operands, row, 0,
                    MutableArrayRef(weights).slice(row * problem.k, problem.k));
      auto [least, greatest] = std::ranges::minmax(weights);
      EXPECT_GE(least, -128);
      EXPECT_NEAR(greatest, 117, 10);
    }
  }
}

TEST(RandomOperands, ActivationsAgreeWithTheirSumsAndZeros) {
  constexpr int64_t k = 1024;
  Operands operands = take(makeRandomOperands(
      findScheme("w4a8-channel")->getProblem(1, k, {.activationZero = true}),
      8));
  std::vector<double> codes(k);
  for (int64_t row = 0; row < operands.m; ++row) {
    operands[Operand::A].read(row, 0, codes);
    double zero = operands[Operand::AZero].get(row, 0);
    EXPECT_LT(zero, 0);
    double sum = operands[Operand::AScale].get(row, 0) *
                 (std::reduce(codes.begin(), codes.end()) - k * zero);
    EXPECT_NEAR(operands[Operand::ASums].get(row, 0) / sum, 1, 3e-3);
  }
}

TEST(Operands, RefuseToOutgrowTheHost) {
  EXPECT_ERROR(Operands::create(getBlockProblem(maxExtent, maxExtent), 1),
               "of host memory");
}
