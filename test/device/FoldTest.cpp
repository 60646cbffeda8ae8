//===- FoldTest.cpp - MXFP4 weights under FP8 activations -----------------===//

#include "Flavors.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using enum ElementType;

static constexpr int64_t block = 32;

namespace {
class Folding : public testing::Test {
  void SetUp() override {
    if (!getArchitecture().hasFp8)
      GTEST_SKIP() << "needs FP8";
  }
};
} // namespace

static bool isWide(const Operands &operands, int64_t expert = 0) {
  PackedWeight packed = take(packWeight(operands));
  Buffer outers = operands.gemm.getPacked().describe(Operand::BOuterScale);
  return packed.buffers[Operand::BOuterScale]
                       [expert * outers.getRowStride(1) + 3] >= 0x80;
}

/// Each row has every code in each block, and exponents that climb from its
/// own to `span` more. With A the identity, the output shows each weight.
static void expectExactWeights(int span, ElementType activations = E4M3) {
  SCOPED_TRACE("span " + std::to_string(span));
  int blocks = std::min(span + 1, isOnGpu() ? 28 : 5);
  Problem problem = getProblem("mxfp4-fp8", 255 - span, blocks * block, F32);
  problem.a.codes = activations;
  Operands operands = makeOnes(problem, problem.k);
  setIdentity(operands);
  for (int64_t row = 0; row < problem.n; ++row) {
    for (auto [column, code] : enumerate(operands[Operand::B].getRow(row)))
      code = (column + column / 16 + row) % 16;
    MutableArrayRef<uint8_t> scales = operands[Operand::BScale].getRow(row);
    for (auto [index, scale] : enumerate(scales))
      scale = row + (row + index) % (span + 1);
    scales.front() = row;
    scales.back() = row + span;
  }
  EXPECT_EQ(isWide(operands), span > 26);

  Matrix output = take(run(operands));
  for (int64_t row = 0; row < problem.n; ++row)
    for (int64_t column = 0; column < problem.k; ++column)
      ASSERT_EQ(output.get(column, row),
                static_cast<float>(
                    operands[Operand::B].get(row, column) *
                    operands[Operand::BScale].get(row, column / block)))
          << "at " << row << ", " << column;
}

TEST_F(Folding, EveryCodeIsExactUnderEveryScale) {
  for (int span : {0, 1, 15, 25, 26})
    expectExactWeights(span);
  expectExactWeights(26, E5M2);
}

TEST_F(Folding, WideRowsAreExactToo) {
  for (int span : {27, 100, 200, 254})
    expectExactWeights(span);
}

/// Makes the first block of a row huge, where it meets only zeros. The output
/// then rests on blocks that are far below the row's largest.
static void widen(const Operands &operands, int64_t row) {
  operands[Operand::BScale].getRow(row).front() = 190;
  const Matrix &a = operands[Operand::A];
  for (int64_t token = 0; token < a.getLayout().countAllRows(); ++token)
    fill(a.getRow(token).take_front(block), 0);
}

TEST_F(Folding, BlocksOfZerosMayHaveAnyScale) {
  Problem problem = getProblem("mxfp4-fp8", 255, 256);
  Operands operands = take(makeRandomOperands(problem, 9));
  operands[Operand::AScale].fill(1000);
  for (int64_t row = 0; row < problem.n; ++row) {
    int64_t index = 1 + row % 7;
    fill(operands[Operand::B].getRow(row).slice(index * block, block),
         row % 2 * 8);
    operands[Operand::BScale].getRow(row)[index] = row;
  }
  EXPECT_FALSE(isWide(operands));
  EXPECT_TRUE(isCorrect(operands, run(operands)));
  widen(operands, 77);
  EXPECT_TRUE(isWide(operands));
  EXPECT_TRUE(isCorrect(operands, run(operands)));
}

TEST_F(Folding, BothLoopsSuitEveryKindOfSchedule) {
  std::vector<std::string> schedules{
      "tile = [8, 64, 128]", "tile = [24, 128, 256], warpgroups = 1",
      "tile = [16, 64, 128], split_k = 3", "promote = 32", "promote = 64"};
  if (getArchitecture().hasWgmma)
    append_values(schedules, "tile = [8, 64, 128], split_k = 2, teams = 2",
                  "tile = [32, 256, 128], warpgroups = 2, partials = 2",
                  "tile = [64, 64, 128], split_k = 1, store_buffers = 1",
                  "tile = [48, 128, 128], multicast = a");
  for (Blocking tokens : {perGroup(128), perRow}) {
    Problem problem = getProblem("mxfp4-fp8", 264, 720);
    problem.a.scale->blocking = tokens;
    Operands usual = take(makeRandomOperands(problem, 70));
    Operands wide = take(makeRandomOperands(problem, 70));
    widen(wide, 200);
    for (const std::string &schedule : schedules) {
      auto kernel = take(loadKernel(problem, 70, schedule));
      EXPECT_TRUE(isCorrect(usual, run(*kernel, usual))) << schedule;
      EXPECT_TRUE(isCorrect(wide, run(*kernel, wide))) << schedule;
    }
  }
}

// There are more tiles than blocks, so a block goes from one loop to the other,
// with the last tile's stores still to make.
TEST_F(Folding, EachExpertTakesItsOwnLoop) {
  constexpr int64_t experts = 5;
  for (MoeLayout layout : {MoeLayout::Masked, MoeLayout::Contiguous}) {
    Problem problem =
        withExperts(getProblem("mxfp4-fp8", 2560, 160), layout, experts);
    int64_t m = layout == MoeLayout::Masked ? 64 : experts * 128;
    Operands operands =
        take(makeRandomOperands(problem, m, 0, {3, 64, 9, 1, 40}));
    for (int64_t expert : {0, 3})
      widen(operands, expert * problem.n + 1000);
    for (int64_t expert = 0; expert < experts; ++expert)
      EXPECT_EQ(isWide(operands, expert), expert % 3 == 0);
    EXPECT_TRUE(isCorrect(
        operands, runAll(operands, "tile = [64, 64, 128], store_buffers = 1")));
  }
}

TEST_F(Folding, AWideWeightFeedsAGate) {
  for (Ending ending : {Ending::Gate, Ending::GateToFp8}) {
    Problem problem =
        findScheme("mxfp4-fp8")->getProblem(320, 288, {.ending = ending});
    Operands operands = take(makeRandomOperands(problem, 20));
    widen(operands, 300);
    EXPECT_TRUE(isCorrect(operands, runAll(operands)));
  }
}

TEST_F(Folding, AShardMayBeginAndEndInsideBlocks) {
  for (auto [origin, k] : {std::pair{160, 160},
                           {864, 288},
                           {720, 720},
                           {112, 100},
                           {101, 70},
                           {40, 20}}) {
    SCOPED_TRACE(origin);
    Problem problem = getProblem("mxfp4-fp8", 72, k);
    problem.a.scale->blocking.columns.origin = origin % 128;
    problem.b.scale->blocking.columns.origin = origin % block;
    Operands operands = take(makeRandomOperands(problem, 11));
    EXPECT_TRUE(isCorrect(operands, run(operands)));
    if (k < block)
      continue;
    widen(operands, 5);
    EXPECT_TRUE(isCorrect(operands, run(operands)));
  }
}
