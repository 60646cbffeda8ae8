//===- ProblemTest.cpp - How operands lie in memory -----------------------===//

#include "qgemm/Frontend/Schemes.h"

#include <gmock/gmock.h>

using namespace qgemm;
using testing::ElementsAre;
using testing::FieldsAre;

TEST(BlockAxis, CountsShortBlocksAtBothEnds) {
  EXPECT_EQ(BlockAxis{128}.countBlocks(128), 1);
  EXPECT_EQ(BlockAxis{128}.countBlocks(129), 2);
  BlockAxis shard{.size = 128, .origin = 96};
  EXPECT_EQ(shard.countBlocks(224), 3);
  EXPECT_EQ(shard.getBlock(31), 0);
  EXPECT_EQ(shard.getBlock(32), 1);
  EXPECT_EQ(BlockAxis{}.countBlocks(1000), 1);
}

TEST(Problem, ListsOnlyTheOperandsThatItHas) {
  Problem problem = findScheme("fp8")->getProblem(8, 16);
  problem.a.scale.reset();
  problem.bias = ElementType::F32;
  EXPECT_THAT(problem.getSignature().getOperands(),
              ElementsAre(Operand::A, Operand::B, Operand::BScale,
                          Operand::Bias, Operand::Out));
}

TEST(Problem, PadsColumnMajorScalesToSixteenBytes) {
  Problem problem = findScheme("fp8-block")->getProblem(576, 192);
  EXPECT_THAT(problem.getStorage(Operand::AScale, 5),
              FieldsAre(ElementType::F32, 2, 5, 1));
  EXPECT_EQ(problem.describe(Operand::AScale).getRowStride(5), 32);
  EXPECT_THAT(problem.getStorage(Operand::BScale, 5),
              FieldsAre(ElementType::F32, 5, 2, 1));
  EXPECT_EQ(problem.describe(Operand::BScale).getRowStride(5), 8);
}

TEST(Problem, AsksNoPaddingOfOddRows) {
  Problem problem = findScheme("fp8-block")->getProblem(71, 204);
  EXPECT_EQ(problem.getAlignment(Operand::A), 4);
  EXPECT_EQ(problem.describe(Operand::A).getRowStride(3), 204);
  EXPECT_EQ(problem.getAlignment(Operand::Out), 2);
  problem.alignments[static_cast<size_t>(Operand::Out)] = 16;
  EXPECT_EQ(problem.describe(Operand::Out).getRowStride(3), 144);
}

TEST(Schemes, AreFoundByTheirExactNames) {
  for (const Scheme &scheme : getSchemes())
    EXPECT_EQ(findScheme(scheme.name), &scheme);
  EXPECT_EQ(findScheme("fp8-"), nullptr);
}

TEST(Schemes, WithAGateWriteHalfTheirInput) {
  Problem problem =
      findScheme("silu-mul-nvfp4")
          ->getProblem(0, 320, {.moeLayout = MoeLayout::Masked, .experts = 3});
  EXPECT_THAT(problem.getStorage(Operand::A, 130),
              FieldsAre(ElementType::BF16, 130, 320, 3));
  EXPECT_THAT(problem.getStorage(Operand::Out, 130),
              FieldsAre(ElementType::U8, 130, 80, 3));
  EXPECT_THAT(problem.getStorage(Operand::OutScale, 130),
              FieldsAre(ElementType::E4M3, 2, 3 * 512, 3));
}

TEST(Schemes, DropARecipeThatAChangeRulesOut) {
  auto getRecipe = [](std::string_view name, const QuantizerVariant &options) {
    return findScheme(name)
        ->getProblem(0, 256, {.quantizer = options})
        .quantization->recipe;
  };
  EXPECT_EQ(getRecipe("quant-fp8", {}), Recipe::InverseAmax);
  EXPECT_EQ(getRecipe("quant-fp8", {.powerOfTwo = true}), Recipe::InverseScale);
  EXPECT_EQ(getRecipe("quant-int8", {.isStatic = true}), Recipe::InverseScale);
  EXPECT_EQ(getRecipe("silu-mul-fp8", {.powerOfTwo = true}), Recipe::Divide);
}

TEST(Operand, IsFoundByItsExactName) {
  EXPECT_EQ(findOperand("b_scale"), Operand::BScale);
  EXPECT_EQ(findOperand("in.12"), withIndex(Operand::In, 12));
  for (const char *name : {"in.0", "in.01", "in.", "in.-1", "in.99999", "x"})
    EXPECT_EQ(findOperand(name), std::nullopt) << name;
}
