//===- RepackTest.cpp - Packing and unpacking -----------------------------===//

#include "qgemm/Layout/Repack.h"
#include "qgemm/Frontend/Schemes.h"

#include <gmock/gmock.h>

#include <cstring>
#include <numeric>
#include <random>

using namespace qgemm;
using testing::ElementsAre;
using testing::HasSubstr;

static Problem getProblem(std::string_view scheme, int64_t rows,
                          int64_t columns, const Variant &variant = {}) {
  return findScheme(scheme)->getProblem(rows, columns, variant);
}

static std::vector<uint8_t> toBytes(const std::vector<int32_t> &words) {
  std::vector<uint8_t> bytes(words.size() * sizeof(int32_t));
  std::memcpy(bytes.data(), words.data(), bytes.size());
  return bytes;
}

static WeightBuffers makeZeros(const Problem &problem) {
  WeightBuffers buffers;
  for (Operand operand : problem.getSignature().getOperands())
    if (isWeight(operand)) {
      Storage storage = problem.getStorage(operand, 1);
      buffers[operand].resize(storage.rows * storage.columns *
                              getByteWidth(storage.type));
    }
  return buffers;
}

static WeightBuffers makeRandom(const Problem &problem, std::mt19937 &random) {
  WeightBuffers buffers = makeZeros(problem);
  for (auto &[operand, bytes] : buffers)
    for (uint8_t &byte : bytes)
      byte =
          random() %
          (1 << std::min(getBitWidth(problem.getStorage(operand, 1).type), 8));
  if (problem.b.hasGroupIndex) {
    std::vector<int32_t> groups(problem.getWeightColumns());
    for (size_t column = 0; column < groups.size(); ++column) {
      groups[column] = problem.b.scale->blocking.columns.getBlock(column);
      if (problem.b.groupCount != 0)
        groups[column] = random() % problem.b.groupCount;
      std::swap(groups[column], groups[random() % (column + 1)]);
    }
    buffers[Operand::BGroupIndex] = toBytes(groups);
  }
  return buffers;
}

static Result<PackedWeight> pack(const Problem &problem,
                                 const WeightBuffers &buffers) {
  StoredWeight weight;
  for (const auto &[operand, bytes] : buffers)
    weight[operand] = viewPlain(problem, operand, bytes);
  return packWeight(problem, weight);
}

template <typename T>
static std::string getRefusal(const Result<T> &result) {
  return result.failed() ? result.getFailure().message : "";
}

// Weights that were saved under this name depend on these places.
TEST(Repack, TheNamedLayoutKeepsItsPlaces) {
  struct Place {
    const char *scheme;
    int row;
    int column;
    int byte;
    uint8_t value;
  };
  for (auto [scheme, row, column, byte, value] :
       {Place{"w4a16", 0, 1, 2, 0x05}, Place{"w4a16", 1, 0, 16, 0x05},
        Place{"w4a16", 8, 0, 0, 0x50}, Place{"w4a16", 0, 8, 1, 0x05},
        Place{"w4a16", 15, 31, 255, 0x50}, Place{"w4a16", 16, 0, 256, 0x05},
        Place{"w8a16", 8, 0, 1, 0x05}, Place{"w8a16", 1, 9, 146, 0x05}}) {
    Problem problem = getProblem(scheme, 17, 32);
    WeightBuffers plain = makeZeros(problem);
    plain[Operand::B][32 * row + column] = 5;
    PackedWeight packed = *pack(problem, plain);
    std::vector<uint8_t> expected(32 * 32 * getBitWidth(problem.b.codes) / 8);
    expected[byte] = value;
    EXPECT_EQ(packed.buffers[Operand::B], expected) << row << ", " << column;
    EXPECT_EQ(packed.layout, "fragment16-v1");
  }
}

TEST(Repack, ACodeRunsOnIntoTheNextMatrix) {
  Problem problem = getProblem("w3a16", 16, 64);
  WeightBuffers plain = makeZeros(problem);
  // The sixth quadrant begins at bit 15.
  plain[Operand::B][64 * 8 + 16] = 0b101;
  std::vector<uint8_t> expected(3 * 128);
  expected[1] = 0x80;
  expected[128] = 0b10;
  EXPECT_EQ(pack(problem, plain)->buffers[Operand::B], expected);
}

TEST(Repack, UnpackingUndoesPackingAtEveryWidth) {
  std::mt19937 random(3);
  for (const char *scheme :
       {"w2a16", "w3a16", "w5a16", "w6a16", "w7a16", "nf4-a16"}) {
    for (int64_t origin : {0, 40, 127}) {
      Problem problem =
          getProblem(scheme, 1 + random() % 300, 1 + random() % 700,
                     {.blocking = Blocking{{1}, {128, origin}}});
      WeightBuffers plain = makeRandom(problem, random);
      ASSERT_TRUE(*unpackWeight(problem, *pack(problem, plain)) == plain)
          << scheme << " from " << origin;
    }
  }
}

TEST(Repack, NarrowZerosShareBytes) {
  std::mt19937 random(4);
  for (const char *scheme : {"w2a16", "w3a16"}) {
    for (Blocking blocking : {perGroup(32), perRow, perBlock, perTensor}) {
      Problem problem =
          getProblem(scheme, 1 + random() % 300, 1 + random() % 300,
                     {.blocking = blocking, .zeroPoint = ZeroPoint::Integer});
      WeightBuffers plain = makeRandom(problem, random);
      ASSERT_TRUE(*unpackWeight(problem, *pack(problem, plain)) == plain)
          << scheme;
    }
  }
  Problem problem =
      getProblem("w2a16", 5, 32, {.zeroPoint = ZeroPoint::Integer});
  WeightBuffers plain = makeZeros(problem);
  plain[Operand::BZero] = {1, 2, 3, 0, 2};
  EXPECT_EQ(pack(problem, plain)->buffers[Operand::BZero],
            (std::vector<uint8_t>{0b00111001, 0b10}));
}

TEST(Repack, TheLayoutForBytesKeepsItsPlaces) {
  for (auto [row, column, byte, value] : {std::array{0, 1, 1, 0x05},
                                          {1, 0, 16, 0x05},
                                          {8, 0, 0, 0x50},
                                          {0, 16, 128, 0x05},
                                          {15, 63, 511, 0x50},
                                          {16, 0, 512, 0x05}}) {
    Problem problem = getProblem("w4a8-group", 17, 64);
    WeightBuffers plain = makeZeros(problem);
    plain[Operand::B][64 * row + column] = 5;
    PackedWeight packed = *pack(problem, plain);
    std::vector<uint8_t> expected(1024);
    expected[byte] = value;
    EXPECT_EQ(packed.buffers[Operand::B], expected) << row << ", " << column;
    EXPECT_EQ(packed.layout, "fragment8-v1");
  }
}

TEST(Repack, UnpackingUndoesPackingForEightBitActivations) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 90; ++trial) {
    const char *scheme =
        std::array{"w4a8-fp8", "w4a8-channel", "w8a8"}[trial % 3];
    Variant variant{.activationZero = trial % 3 != 0};
    if (trial % 3 == 0) {
      variant.blocking = perGroup(32 << random() % 3);
      variant.blocking->columns.origin = random() % 32;
      variant.zeroPoint = static_cast<ZeroPoint>(random() % 2);
    }
    Problem problem =
        getProblem(scheme, 1 + random() % 300, 1 + random() % 300, variant);
    WeightBuffers plain = makeRandom(problem, random);
    ASSERT_TRUE(*unpackWeight(problem, *pack(problem, plain)) == plain)
        << "trial " << trial;
  }
}

TEST(Repack, TheFoldedLayoutKeepsItsPlaces) {
  // Code 13 has a sign and the magnitude 5.
  for (auto [row, column, word, value] : {std::array{0, 0, 0, 0x0000000D},
                                          {0, 1, 0, 0x00000850},
                                          {8, 0, 0, 0x00050080},
                                          {8, 2, 0, 0x05800000},
                                          {1, 7, 5, 0x08005000},
                                          {16, 48, 224, 0x0000000D}}) {
    Problem problem = getProblem("mxfp4-fp8", 17, 64);
    WeightBuffers plain = makeZeros(problem);
    plain[Operand::B][64 * row + column] = 13;
    PackedWeight packed = *pack(problem, plain);
    std::vector<int32_t> expected(256);
    expected[word] = value;
    EXPECT_EQ(packed.buffers[Operand::B], toBytes(expected))
        << row << ", " << column;
    EXPECT_EQ(packed.layout, "folded8-v1");
  }
}

TEST(Repack, FoldingTakesABaseOutOfEachRow) {
  Problem problem = getProblem("mxfp4-fp8", 1, 96);
  WeightBuffers plain = makeZeros(problem);
  plain[Operand::B][0] = plain[Operand::B][63] = 1;
  auto expectPacked = [&](std::vector<uint8_t> scales, float outer,
                          std::array<uint8_t, 3> left) {
    plain[Operand::BScale] = std::move(scales);
    WeightBuffers packed = pack(problem, plain)->buffers;
    EXPECT_EQ(packed[Operand::BOuterScale],
              toBytes({std::bit_cast<int32_t>(outer)}));
    const std::vector<uint8_t> &found = packed[Operand::BScale];
    EXPECT_EQ((std::array{found[0], found[16], found[32]}), left);
  };
  // The last block is zeros.
  expectPacked({100, 126, 254}, 0x1p-14F, {114, 140, 13});
  expectPacked({0, 0, 0}, 0x1p-126F, {126, 126, 126});
  expectPacked({99, 126, 254}, -0x1p-1F, {100, 127, 0});
  expectPacked({0, 254, 254}, -1, {0, 254, 127});
}

TEST(Repack, UnpackingUndoesFolding) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 60; ++trial) {
    Problem problem =
        getProblem("mxfp4-fp8", 1 + random() % 300, 1 + random() % 300);
    problem.b.scale->blocking.columns.origin = random() % 32;
    WeightBuffers plain = makeRandom(problem, random);
    bool folds = trial % 2 == 0;
    int64_t index = 0;
    // The first row is zeros if the weight folds, and otherwise no block is.
    for (uint8_t &code : plain[Operand::B])
      code = folds ? (index++ < problem.k ? code & 8 : code) : code | 1;
    if (folds)
      for (uint8_t &scale :
           std::span(plain[Operand::BScale])
               .subspan(problem.getStorage(Operand::BScale, 1).columns))
        scale = 3 * trial + scale % 27;
    ASSERT_TRUE(*unpackWeight(problem, *pack(problem, plain)) == plain)
        << "trial " << trial;
  }
}

TEST(Repack, AddsTheSumsOfWhatTheTensorCoresMultiply) {
  Problem bytes = getProblem("w8a8", 2, 3, {.activationZero = true});
  WeightBuffers plain = makeZeros(bytes);
  plain[Operand::B] = {1, 2, 3, 0x80, 0x80, 127};
  PackedWeight packed = *pack(bytes, plain);
  EXPECT_EQ(packed.layout, "rows-v1");
  EXPECT_EQ(packed.buffers[Operand::B], plain[Operand::B]);
  EXPECT_EQ(packed.buffers[Operand::BSums], toBytes({6, -129}));
  packed.buffers.erase(Operand::BSums);
  EXPECT_THAT(getRefusal(unpackWeight(bytes, packed)),
              HasSubstr("'b_sums' is missing"));

  Problem groups = getProblem(
      "w4a8-group", 1, 3, {.blocking = perGroup(2), .activationZero = true});
  plain = makeZeros(groups);
  plain[Operand::B] = {1, 15, 4};
  plain[Operand::BScale] = {2, 10};
  plain[Operand::BOffset] = {0xFF, 7};
  EXPECT_EQ(pack(groups, plain)->buffers[Operand::BSums],
            toBytes({1 + 29 + 47}));

  // Stored with 8 added, the codes are -7, 7 and -4.
  groups.b.codes = ElementType::S4;
  StoredWeight weight;
  for (const auto &[operand, stored] : plain)
    weight[operand] = viewPlain(groups, operand, stored);
  weight[Operand::B].layout.offsetBinary = true;
  EXPECT_EQ(packWeight(groups, weight)->buffers[Operand::BSums],
            toBytes({-15 + 13 - 33}));
}

TEST(Repack, RefusesOnlyCodesThatLeaveInt8) {
  Problem problem = getProblem("w4a8-group", 600, 200);
  WeightBuffers plain = makeZeros(problem);
  std::ranges::fill(plain[Operand::BScale], 20);
  std::ranges::fill(plain[Operand::BOffset], static_cast<uint8_t>(-113));
  std::ranges::fill(plain[Operand::B], 12);
  EXPECT_EQ(getRefusal(pack(problem, plain)), "");
  plain[Operand::B].back() = 15;
  plain[Operand::B][300 * 200 + 199] = 13;
  EXPECT_EQ(getRefusal(pack(problem, plain)),
            "the weight leaves int8 in channel 300, group 1: code 13 in column "
            "199, with scale 20 and offset -113, gives 147");

  problem.b.codes = ElementType::S4;
  std::ranges::fill(plain[Operand::B], 0);
  plain[Operand::B][5] = 0xF;
  EXPECT_THAT(getRefusal(pack(problem, plain)),
              HasSubstr("channel 0, group 0: code -1 in column 5"));
}

TEST(Repack, StacksExpertsWithTheirPadding) {
  Problem problem = getProblem("w4a8-group", 20, 200,
                               {.moeLayout = MoeLayout::Masked, .experts = 2});
  std::array plain{makeZeros(problem), makeZeros(problem)};
  std::ranges::fill(plain[1][Operand::BScale], 20);
  std::array<StoredWeight, 2> experts;
  for (size_t expert : {0, 1})
    for (const auto &[operand, bytes] : plain[expert])
      experts[expert][operand] = viewPlain(problem, operand, bytes);

  Result<PackedWeight> stack = packExperts(problem, experts);
  ASSERT_EQ(getRefusal(stack), "");
  // Each expert has two rows of 20 scales, 32 bytes apart.
  const std::vector<uint8_t> &scales = stack->buffers[Operand::BScale];
  EXPECT_EQ(scales.size(), 3U * 32 + 20);
  EXPECT_EQ(std::ranges::find(scales, 20) - scales.begin(), 64);

  plain[1][Operand::B][0] = 15;
  EXPECT_THAT(getRefusal(packExperts(problem, experts)),
              HasSubstr("expert 1: the weight leaves int8"));
  EXPECT_EQ(getRefusal(packExperts(problem, std::span(experts).first(1))),
            "there are 1 weights for 2 experts");
}

TEST(Repack, UnpackingUndoesPacking) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    Variant variant{.blocking = perGroup(16 << random() % 4),
                    .zeroPoint = static_cast<ZeroPoint>(random() % 4),
                    .actOrder = random() % 3 == 0};
    variant.blocking->rows.size = random() % 4 == 0 ? 128 : 1;
    variant.blocking->columnMajor = random() % 2 == 0;
    if (!variant.actOrder)
      variant.blocking->columns.origin = random() % 16;
    else if (random() % 2 == 0)
      variant.groupCount = random() % 40;
    // The first is large enough for several threads.
    int64_t rows = trial == 0 ? 2100 : 1 + random() % 300;
    int64_t columns = trial == 0 ? 2100 : 1 + random() % 300;
    const char *scheme = trial % 2 == 0 ? "w4a16" : "w8a16";
    Problem problem = getProblem(scheme, rows, columns, variant);
    WeightBuffers plain = makeRandom(problem, random);
    PackedWeight packed = *pack(problem, plain);
    ASSERT_TRUE(*unpackWeight(problem, packed) == plain) << "trial " << trial;

    variant.transposed = true;
    ASSERT_TRUE(
        pack(getProblem(scheme, rows, columns, variant), plain)->buffers ==
        packed.buffers)
        << "trial " << trial;
  }
}

TEST(Repack, ModelWeightsGrowByAtMostThreePercent) {
  Variant smallGroups{.blocking = perGroup(32),
                      .zeroPoint = ZeroPoint::Integer};
  for (auto [rows, columns] : {std::pair{4096, 4096},
                               {576, 7168},
                               {2048, 10944},
                               {2880, 2880},
                               {464, 2048}}) {
    for (const Problem &problem :
         {getProblem("w4a16", rows, columns),
          getProblem("w4a16", rows, columns, {.zeroPoint = ZeroPoint::Integer}),
          getProblem("w2a16", rows, columns, smallGroups),
          getProblem("w3a16", rows, columns, smallGroups),
          getProblem("w4a8-group", rows, columns),
          getProblem("w8a16-fp8", rows, columns),
          getProblem("nvfp4-a16", rows, columns),
          getProblem("mxfp4-a16", rows, columns)}) {
      int64_t bits = 0;
      int64_t packedBits = 0;
      Result<PackedWeight> packed = pack(problem, makeZeros(problem));
      for (const auto &[operand, bytes] : packed->buffers) {
        Storage storage = problem.getStorage(operand, 1);
        bits += storage.rows * storage.columns * getBitWidth(storage.type);
        packedBits += 8 * std::ssize(bytes);
      }
      EXPECT_GE(packedBits, bits);
      EXPECT_LE(100 * packedBits, 103 * bits) << rows << " x " << columns;
    }
  }
}

namespace {
/// One row of five codes, in groups of two.
class ActOrder : public testing::Test {
protected:
  Result<PackedWeight> packWith(const std::vector<int32_t> &groups) {
    plain[Operand::B] = {1, 2, 3, 4, 5};
    plain[Operand::BGroupIndex] = toBytes(groups);
    return pack(problem, plain);
  }

  Problem problem =
      getProblem("w8a16", 1, 5, {.blocking = perGroup(2), .actOrder = true});
  WeightBuffers plain = makeZeros(problem);
};
} // namespace

TEST_F(ActOrder, SortsColumnsStably) {
  PackedWeight packed = *packWith({1, 2, 0, 1, 0});
  EXPECT_EQ(packed.buffers[Operand::BGroupIndex], toBytes({2, 4, 0, 3, 1}));
  packed.buffers[Operand::B].resize(10);
  EXPECT_THAT(packed.buffers[Operand::B],
              ElementsAre(3, 0, 5, 0, 1, 0, 4, 0, 2, 0));
}

TEST_F(ActOrder, RefusesABadIndex) {
  EXPECT_EQ(getRefusal(packWith({0, 0, 1, 3, 2})),
            "operand 'b_group_index' puts column 3 in group 3, but groups are "
            "0 to 2");
  EXPECT_THAT(getRefusal(packWith({-1, 0, 1, 1, 2})), HasSubstr("in group -1"));
  EXPECT_EQ(
      getRefusal(packWith({0, 0, 1, 2, 2})),
      "operand 'b_group_index' gives group 1 a size of 1, but it must be 2");

  PackedWeight packed = *packWith({0, 0, 1, 1, 2});
  packed.buffers[Operand::BGroupIndex] = toBytes({0, 1, 2, 3, 99});
  EXPECT_THAT(getRefusal(unpackWeight(problem, packed)),
              HasSubstr("does not name each column exactly once"));
}

// Shards that were saved depend on these places.
TEST(Repack, UnevenGroupsEndInGaps) {
  Problem problem =
      getProblem("w8a16", 1, 19, {.actOrder = true, .groupCount = 3});
  WeightBuffers plain = makeZeros(problem);
  // Group 0 fills a square, group 1 is empty, and group 2 has three columns.
  std::vector<int32_t> groups(19);
  groups[0] = groups[1] = groups[2] = 2;
  plain[Operand::BGroupIndex] = toBytes(groups);
  plain[Operand::BScale] = {10, 0, 11, 0, 12, 0};
  std::ranges::fill(plain[Operand::B], 7);
  PackedWeight packed = *pack(problem, plain);

  std::vector<int32_t> order(64, -1);
  std::iota(&order[0], &order[16], 3);
  std::iota(&order[48], &order[51], 0);
  EXPECT_EQ(packed.buffers[Operand::BGroupIndex], toBytes(order));
  const std::vector<uint8_t> &scales = packed.buffers[Operand::BScale];
  ASSERT_EQ(scales.size(), 3U * 16 + 2);
  EXPECT_THAT((std::array{scales[0], scales[16], scales[32], scales[48]}),
              ElementsAre(10, 10, 11, 12));
  EXPECT_EQ(std::ranges::count(packed.buffers[Operand::B], 7), 19);
  EXPECT_EQ(*unpackWeight(problem, packed), plain);

  groups[5] = 3;
  plain[Operand::BGroupIndex] = toBytes(groups);
  EXPECT_THAT(getRefusal(pack(problem, plain)), HasSubstr("groups are 0 to 2"));
  std::swap(order[0], order[16]);
  packed.buffers[Operand::BGroupIndex] = toBytes(order);
  EXPECT_THAT(getRefusal(unpackWeight(problem, packed)),
              HasSubstr("has a gap inside a group"));
  for (int32_t wrong : {-2, 0, 19}) {
    order[20] = wrong;
    packed.buffers[Operand::BGroupIndex] = toBytes(order);
    EXPECT_THAT(getRefusal(unpackWeight(problem, packed)),
                HasSubstr("does not name each column exactly once"));
  }
}

TEST(Repack, RefusesOperandsThatDoNotFit) {
  Problem problem = getProblem("w4a16", 8, 256);
  WeightBuffers plain = makeZeros(problem);
  EXPECT_THAT(
      getRefusal(packWeight(
          problem,
          {{Operand::B, {plain[Operand::B], BitLayout::getRowMajor(8, 0)}}})),
      HasSubstr("'b' has 8-bit elements, but must be s4"));
  StoredMatrix biased = viewPlain(problem, Operand::B, plain[Operand::B]);
  biased.layout.wordBias = 1;
  EXPECT_THAT(getRefusal(packWeight(problem, {{Operand::B, biased}})),
              HasSubstr("'b' has a word bias"));
  plain[Operand::BScale].pop_back();
  EXPECT_THAT(getRefusal(pack(problem, plain)),
              HasSubstr("'b_scale' has 31 bytes, too few for 8 x 2 elements"));
  plain.erase(Operand::BScale);
  EXPECT_THAT(getRefusal(pack(problem, plain)),
              HasSubstr("'b_scale' is missing"));
}

TEST(Repack, RefusesToUnpackAnotherLayoutOrShape) {
  Problem problem = getProblem("w4a16", 8, 256);
  PackedWeight packed = *pack(problem, makeZeros(problem));
  EXPECT_THAT(getRefusal(unpackWeight(getProblem("w4a16", 17, 256), packed)),
              HasSubstr("'b' has 2048 bytes, but packs to 4096"));
  packed.layout = "marlin";
  EXPECT_THAT(getRefusal(unpackWeight(problem, packed)),
              HasSubstr("packed as 'marlin'"));
}
