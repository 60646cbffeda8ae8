//===- ExpertTest.cpp - Products with a weight for each expert ------------===//

#include "Flavors.h"

#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using enum MoeLayout;

static void expectEachLayout(Problem problem) {
  EXPECT_TRUE(isCorrect(withExperts(problem, Masked, 4), 70, {3, 0, 70, 1}));
  problem.bias = problem.output;
  EXPECT_TRUE(
      isCorrect(withExperts(problem, Contiguous, 4), 261, {130, 0, 0, 5}));
  EXPECT_TRUE(isCorrect(withExperts(problem, Ragged, 4), 47, {3, 0, 37, 1}));
}

TEST_P(RaggedFlavor, TakesExpertsInEachLayout) {
  expectEachLayout(getProblem(72, 256));
}

TEST_P(EachFlavor, ExpertsTakeOddSizesAndManyTiles) {
  SKIP_WITHOUT_GPU("it takes 1e10 multiply-adds");
  expectEachLayout(getProblem(71, 204));
  Problem problem = getProblem(1096, 1040);
  EXPECT_TRUE(isCorrect(withExperts(problem, Masked, 7), 900));
  EXPECT_TRUE(isCorrect(withExperts(problem, Contiguous, 7), 4000));
  EXPECT_TRUE(isCorrect(withExperts(problem, Ragged, 7), 2100,
                        {1, 1500, 0, 257, 30, 0, 300}));
}

TEST(Ragged, Fp8ExpertsTakeOddSizes) {
  for (StringRef scheme : {"fp8-block", "fp8"})
    for (auto [n, k] : {std::pair{464, 232}, {232, 464}, {71, 204}})
      expectEachLayout(getProblem(scheme, n, k));
}

TEST(Experts, MayBeOneOrMany) {
  Problem problem = getProblem("fp8-block", 64, 128);
  for (int64_t experts : {1, 33, isOnGpu() ? int{maxExperts} : 70}) {
    EXPECT_TRUE(isCorrect(withExperts(problem, Masked, experts), 9));
    EXPECT_TRUE(isCorrect(withExperts(problem, Contiguous, experts), 700));
    EXPECT_TRUE(isCorrect(withExperts(problem, Ragged, experts), 90));
  }
}

TEST(Experts, WithNoRowsWriteNothing) {
  for (MoeLayout moeLayout : {Masked, Contiguous, Ragged}) {
    Problem problem =
        withExperts(getProblem("fp8-block", 128, 256), moeLayout, 4);
    auto kernel = take(loadKernel(problem, 64));
    ASSERT_OK(kernel->launch({.m = 0}, Ordering::Dependent));
    Matrix output = take(
        run(*kernel, take(makeRandomOperands(problem, 200, 0, {0, 0, 0, 0}))));
    EXPECT_THAT(output.getBytes().vec(), testing::Each(poisonByte));
    Operands operands = take(makeRandomOperands(problem, 200, 0, {3, 0, 0, 1}));
    EXPECT_TRUE(isCorrect(operands, run(*kernel, operands)));
  }
}

TEST(Experts, CountsAreClamped) {
  Operands operands = take(makeRandomOperands(
      withExperts(getProblem("fp8-block", 64, 128), Masked, 3), 20, 0,
      {0, 20, 20}));
  for (auto [expert, count] : enumerate(std::array{-7.0F, 0x1p31F, 21.0F}))
    operands[Operand::Groups].set(0, expert, count);
  EXPECT_TRUE(isCorrect(operands, run(operands)));
}

TEST(Experts, RaggedCountsAreClampedToTheRowsThatAreLeft) {
  Problem problem = withExperts(getProblem("w4a16", 192, 256), Ragged, 70);
  std::vector<int64_t> counts(70);
  counts[1] = counts[40] = 5;
  counts[41] = 30;
  for (const char *schedule : {"tile = [8, 64, 128], split_k = 1, band = 3",
                               "tile = [8, 64, 128], split_k = 2, band = 8"}) {
    Operands operands = take(makeRandomOperands(problem, 40, 0, counts));
    operands[Operand::Groups].set(0, 0, -7);
    for (int64_t expert : seq(41, 70))
      operands[Operand::Groups].set(0, expert, 0x1p31F);
    EXPECT_TRUE(isCorrect(operands, runAll(operands, schedule))) << schedule;
  }
}

TEST(Experts, RaggedStoresEndWithTheirExpert) {
  Problem problem = withExperts(getProblem("bf16", 128, 128), Ragged, 4);
  Operands operands =
      take(makeRandomOperands(problem, 300, 0, {131, 1, 0, 66}));
  for (const char *schedule :
       {"store_buffers = 0",
        "tile = [64, 128, 64], swap = false, store_buffers = 1",
        "tile = [48, 64, 64], swap = true, store_buffers = 1"})
    EXPECT_TRUE(isCorrect(operands, runAll(operands, schedule))) << schedule;
}

TEST(Experts, ALastTileIsRightAtEachWidth) {
  if (!test::getArchitecture().hasWgmma)
    GTEST_SKIP() << "only wgmma has narrower loops";
  // A tile of 96 rows also has loops of 32, 48 and 80.
  for (auto [scheme, moeLayout] :
       {std::pair{"w4a16", Ragged}, {"mxfp4-fp8", Ragged}, {"w8a8", Masked}}) {
    Problem problem = withExperts(getProblem(scheme, 128, 256), moeLayout, 6);
    Operands operands =
        take(makeRandomOperands(problem, moeLayout == Ragged ? 420 : 130, 0,
                                {32, 33, 49, 80, 81, 129}));
    for (const char *knob : {"split_k = 1", "split_k = 2", "multicast = a"}) {
      std::string schedule =
          std::string("tile = [96, 64, 128], swap = true, ") + knob;
      EXPECT_TRUE(isCorrect(operands, runAll(operands, schedule)))
          << scheme << ", " << schedule;
    }
  }
}

TEST(Experts, MaySplitK) {
  for (MoeLayout moeLayout : {Masked, Contiguous, Ragged}) {
    Problem problem = withExperts(getProblem("w4a16", 64, 512), moeLayout, 3);
    Operands operands = take(makeRandomOperands(problem, 140, 0, {2, 0, 9}));
    EXPECT_TRUE(isCorrect(operands, runAll(operands, "split_k = 2")));
  }
}

TEST(Experts, TilesOfPaddingAreSkipped) {
  Problem problem =
      withExperts(getProblem("fp8-block", 64, 128), Contiguous, 2);
  Operands operands = take(makeRandomOperands(problem, 400, 0, {256, 140}));
  for (int64_t row : seq(128, 256))
    operands[Operand::Groups].set(0, row, -1);
  Matrix output = take(run(operands));
  EXPECT_TRUE(isCorrect(operands, output));
  for (int64_t row : seq(128, 256))
    ASSERT_THAT(output.getRow(row).vec(), testing::Each(poisonByte));
}

TEST(Experts, ARowNeverGetsAnotherExpertsWeights) {
  // A whole tile names expert 5, and another begins with padding.
  std::vector<float> experts{0, 1, 0, 2, -1, -0x1p31F, 0};
  experts.resize(128, -1);
  experts.resize(256, 5);
  experts.insert(experts.end(), {-1, 1});
  for (StringRef scheme : {"fp8-block", "w8a8", "w4a16"}) {
    Problem problem = withExperts(getProblem(scheme, 8, 128), Contiguous, 2);
    Operands operands = makeOnes(problem, std::ssize(experts));
    operands.getExpert(1, 0)[Operand::B].fill(2);
    for (auto [row, expert] : enumerate(experts))
      operands[Operand::Groups].set(0, row, expert);
    for (int64_t expectedM : {1, 4096}) {
      Matrix output =
          take(run(*take(loadKernel(problem, expectedM)), operands));
      for (int64_t row : {0, 2, 6})
        EXPECT_EQ(output.get(row, 7), 128);
      EXPECT_EQ(output.get(257, 7), 256);
      // The output began as another NaN.
      for (int64_t row : {1, 3, 5, 128, 255}) {
        EXPECT_TRUE(std::isnan(output.get(row, 7))) << row;
        EXPECT_NE(output.getRow(row).back(), poisonByte) << row;
      }
    }
  }
}

TEST(Experts, NaNInDeadRowsChangesNoBit) {
  for (StringRef scheme : {"fp8-block", "w4a8-channel", "w4a16"}) {
    for (Ending ending : {Ending::None, Ending::GateToFp8}) {
      Problem problem = findScheme(scheme)->getProblem(
          256, 256, {.moeLayout = Masked, .experts = 2, .ending = ending});
      auto kernel = take(loadKernel(problem, 64));
      Operands operands = take(makeRandomOperands(problem, 64, 0, {1, 0}));
      Outputs withNaN = take(runAll(*kernel, operands));
      EXPECT_TRUE(isCorrect(operands, withNaN));

      Operands zeroed = operands;
      for (Operand operand : problem.getSignature().getInputs()) {
        if (!belongsToA(operand))
          continue;
        zeroed[operand] = take(Matrix::create(problem.describe(operand), 64));
        zeroed[operand].fill(0);
        Matrix live = operands.getExpert(0, 1)[operand];
        for (int64_t row : seq(live.getLayout().rows))
          llvm::copy(live.getRow(row), zeroed[operand].getRow(row).begin());
      }
      EXPECT_TRUE(
          haveSameBits(operands, withNaN, take(runAll(*kernel, zeroed))));
    }
  }
}

TEST(Experts, OffsetsPassTwoToThe31) {
  SKIP_WITHOUT_GPU("it takes gigabytes");
  std::vector<int64_t> counts(129);
  counts.front() = 5;
  counts.back() = 130;
  Problem problem = getProblem("fp8-block", 4096, 4096);
  EXPECT_TRUE(isCorrect(withExperts(problem, Masked, 129), 130, counts));
  EXPECT_TRUE(isCorrect(withExperts(problem, Contiguous, 129), 258, counts));
  EXPECT_TRUE(isCorrect(withExperts(problem, Masked, 3), 1 << 18, {5, 0, 130}));
}
