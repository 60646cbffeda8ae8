//===- TilingTest.cpp - The tiles that follow from a schedule -------------===//

#include "qgemm/Schedule/TileGeometry.h"

#include "qgemm/Frontend/Schemes.h"

#include <gtest/gtest.h>

using namespace qgemm;

static Problem getShard(int64_t originN, int64_t originK) {
  Problem problem = findScheme("fp8-block")->getProblem(512, 512);
  Blocking activations{{1}, {128, originK}, /*columnMajor=*/true};
  Blocking weights{{128, originN}, {128, originK}};
  problem.a.scale = Scale{ElementType::F32, activations};
  problem.b.scale = Scale{ElementType::F32, weights};
  return problem;
}

TEST(Tiling, TilesOfKLineUpWithTheBlocksOfAShard) {
  Problem shard = getShard(0, 72);
  EXPECT_EQ(getKShift(shard), 72);
  EXPECT_EQ(countKSteps(shard, 128), 5);
  EXPECT_EQ(getTileAlignment(shard, Operand::A), 8);
  EXPECT_EQ(getFactorTile(shard, {}, Operand::BScale).columnStep, 128);
}

TEST(Tiling, NoBlockBoundaryCutsAnEntry) {
  for (int origin : {0, 8, 64, 127}) {
    for (int side = 8; side <= hardware::maxTileSide; side += 8) {
      FactorTile tile =
          getFactorTile(getShard(origin, 0), {.tileN = side}, Operand::BScale);
      ASSERT_EQ(tile.runs * tile.rowStep, side);
      for (int row = 0; tile.hasOnlyEnds() && row + side <= 512; row += side)
        ASSERT_LE((origin + row + side - 1) / 128, (origin + row) / 128 + 1);
      for (int row = 0; row < 512; row += tile.rowStep)
        ASSERT_EQ((origin + row) / 128, (origin + row + tile.rowStep - 1) / 128)
            << "origin " << origin << ", side " << side;
    }
  }
}

TEST(Tiling, OnlyAlignedColumnMajorScalesAreABox) {
  Problem problem = getShard(0, 0);
  EXPECT_TRUE(getFactorTile(problem, {}, Operand::AScale).isBox);
  EXPECT_FALSE(getFactorTile(problem, {}, Operand::BScale).isBox);
  problem.alignments[static_cast<size_t>(Operand::AScale)] = 4;
  EXPECT_FALSE(getFactorTile(problem, {}, Operand::AScale).isBox);
}

TEST(Tiling, AStoreIsASwizzlePatternOrTheWholeFragment) {
  EXPECT_EQ(getStoreWidth(192), 64);
  EXPECT_EQ(getStoreWidth(96), 32);
  EXPECT_EQ(getStoreWidth(112), 112);
}
