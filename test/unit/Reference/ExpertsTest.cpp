//===- ExpertsTest.cpp - Live rows, and products with experts -------------===//

#include "Matchers.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Reference/Check.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using testing::Contains;
using testing::ElementsAre;
using testing::FieldsAre;
using enum MoeLayout;

static Problem getProblem(StringRef scheme, MoeLayout moeLayout,
                          int64_t experts, int64_t k = 256) {
  return findScheme(scheme)->getProblem(
      64, k, {.moeLayout = moeLayout, .experts = experts});
}

TEST(LiveRows, ClampsCounts) {
  Operands operands = take(Operands::create(getProblem("bf16", Masked, 3), 10));
  for (auto [expert, count] : enumerate(std::array{-5, 3, 99}))
    operands[Operand::Groups].set(0, expert, count);
  EXPECT_THAT(LiveRows(operands).getSpans(),
              ElementsAre(FieldsAre(1, 10, 3), FieldsAre(2, 20, 10)));
}

TEST(LiveRows, SkipsTilesThatBeginWithNoExpert) {
  Operands operands =
      take(Operands::create(getProblem("bf16", Contiguous, 3), 600));
  ASSERT_OK(setCounts(operands, {130, 0, 300}));
  EXPECT_THAT(LiveRows(operands).getSpans(),
              ElementsAre(FieldsAre(0, 0, 130), FieldsAre(2, 256, 300)));
  operands[Operand::Groups].set(0, 0, -1);
  operands[Operand::Groups].set(0, 384, 3);
  EXPECT_THAT(LiveRows(operands).getSpans(),
              ElementsAre(FieldsAre(0, 128, 2), FieldsAre(2, 256, 128),
                          FieldsAre(2, 512, 44)));
}

TEST(LiveRows, HoldsLittleOfALargeCapacity) {
  constexpr int64_t capacity = 49152;
  Operands operands = take(makeRandomOperands(
      getProblem("quant-fp8", Masked, 2, 512), capacity, 0, {100, 0}));
  LiveRows live(operands);
  EXPECT_THAT(live.getHeldBytes(Operand::A),
              ElementsAre(FieldsAre(0, (100 + LiveRows::margin) * 1024),
                          FieldsAre(capacity * 1024, LiveRows::margin * 1024)));
  EXPECT_EQ(live.countLiveBytes(Operand::A), 100 * 1024);
  EXPECT_EQ(live.countLiveBytes(Operand::OutScale), 100 * 16);
}

TEST(Counts, MustFit) {
  EXPECT_ERROR(makeRandomOperands(getProblem("bf16", Masked, 2), 8, 0, {1}),
               "1 counts of rows for 2 experts");
  EXPECT_ERROR(makeRandomOperands(getProblem("bf16", Masked, 2), 8, 0, {1, 9}),
               "expert 1 has 9 rows");
  EXPECT_ERROR(
      makeRandomOperands(getProblem("bf16", Contiguous, 2), 130, 0, {1, 3}),
      "room for 0 to 2");
}

TEST(Counts, DrawnOnesFitAndLeaveAnExpertIdle) {
  for (MoeLayout moeLayout : {Contiguous, Masked}) {
    for (int64_t m : {1, 128, 129, 5000}) {
      Problem problem = getProblem("bf16", moeLayout, 6, 16);
      Operands operands = take(Operands::create(problem, m));
      std::vector<int64_t> counts = drawCounts(problem.getSignature(), m, m);
      ASSERT_OK(setCounts(operands, counts));
      EXPECT_THAT(counts, Contains(0));
      EXPECT_GT(LiveRows(operands).count(), 0);
    }
  }
}

TEST(RandomExperts, AreNaNWhereNothingMayRead) {
  for (MoeLayout moeLayout : {Contiguous, Masked}) {
    Operands operands = take(makeRandomOperands(
        getProblem("fp8-block", moeLayout, 3), 140, 0, {5, 0, 7}));
    EXPECT_TRUE(std::isfinite(operands[Operand::A].get(4, 255)));
    EXPECT_TRUE(std::isnan(operands[Operand::A].get(5, 0)));
    EXPECT_TRUE(std::isfinite(operands[Operand::AScale].get(1, 4)));
    EXPECT_TRUE(std::isnan(operands[Operand::AScale].get(1, 5)));
    for (Operand weight : {Operand::B, Operand::BScale}) {
      EXPECT_TRUE(std::isnan(operands[weight].getPlane(1).get(0, 0)));
      EXPECT_NE(operands[weight].getPlane(0).getRow(0).vec(),
                operands[weight].getPlane(2).getRow(0).vec());
    }
    Operands next = take(redrawActivations(operands, 140, 1, {0, 9, 0}));
    EXPECT_TRUE(std::isfinite(next[Operand::B].getPlane(1).get(0, 0)));
  }
}

TEST(GroupedReference, GivesEachRowItsExpertsWeight) {
  for (MoeLayout moeLayout : {Contiguous, Masked}) {
    Operands operands =
        take(Operands::create(getProblem("bf16", moeLayout, 3), 200));
    ASSERT_OK(setCounts(operands, {2, 0, 1}));
    operands[Operand::A].fill(1);
    for (int expert : seq(3))
      operands[Operand::B].getPlane(expert).fill(expert + 1);
    Reference reference = Reference::compute(operands);
    int64_t last = moeLayout == Masked ? 400 : 128;
    ASSERT_THAT(reference.rows, ElementsAre(0, 1, last));
    EXPECT_EQ(reference.getRow(1)[63].value, 256);
    EXPECT_EQ(reference.getRow(2)[0].value, 768);

    Matrix output = take(Matrix::create(operands.signature[Operand::Out], 200));
    output.fill(256);
    llvm::fill(output.getRow(2), poisonByte);
    EXPECT_EQ(Check::compare(reference, output).worstRow, last);
    for (int64_t column : reference.columns)
      output.set(last, column, 768);
    EXPECT_TRUE(Check::compare(reference, output).passed());
  }
}

TEST(GroupedReference, ASampleHasEachExpertsEnds) {
  Operands operands = take(makeRandomOperands(getProblem("bf16", Masked, 3),
                                              1000, 0, {900, 555, 777}));
  Reference reference = Reference::compute(operands, 1);
  EXPECT_LT(reference.rows.size(), 40U);
  EXPECT_THAT(reference.rows,
              testing::IsSupersetOf({0, 899, 1000, 1554, 2000, 2776}));
}
