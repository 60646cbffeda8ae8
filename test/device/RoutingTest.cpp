//===- RoutingTest.cpp - Route, dispatch and combine ----------------------===//

#include "Harness.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using testing::ElementsAre;

static constexpr Operand counts = Operand::Out;
static constexpr Operand places = withIndex(Operand::Out, 1);
static constexpr Operand rowTokens = withIndex(Operand::Out, 2);

static KernelSummary getRoute(int topK, int experts, int mapped = 0,
                              StringRef type = "i32") {
  std::string map = formatv("%map : tensor<{0}xi32>", mapped);
  return take(
      summarize({"", formatv(R"(
    !ids = tensor<?x{0}x{2}>
    !counts = tensor<{1}xi32>
    !places = tensor<?x{0}xi32>
    func.func @f(%ids: !ids {3}) -> (!counts, !places, !places) {{
      %c, %p, %t = qgemm.route %ids {4} : !ids -> !counts, !places, !places
      return %c, %p, %t : !counts, !places, !places
    })",
                             topK, experts, type, mapped ? ", " + map : "",
                             mapped ? "expert_map " + map : "")}));
}

static KernelSummary getDispatch(int topK, int columns) {
  return take(summarize({"", formatv(R"(
    !x = tensor<?x{1}xbf16>
    !w = tensor<?x{0}xbf16>
    !p = tensor<?x{0}xi32>
    func.func @f(%x: !x, %p: !p, %w: !w, %c: tensor<3xi32>) -> !x {{
      %y = qgemm.dispatch %x by %p weights %w : !w live_rows %c : tensor<3xi32> : !x, !p -> !x
      return %y : !x
    })",
                                     topK, columns)}));
}

static KernelSummary getCombine(int topK, int columns, StringRef keyword = "") {
  return take(summarize({"", formatv(R"(
    !x = tensor<?x{1}xf16>
    !p = tensor<?x{0}xi32>
    !w = tensor<?x{0}xf32>
    func.func @f(%x: !x, %p: !p, %w: !w) -> !x {{
      %y = qgemm.combine %x by %p weights %w : !w {2} : !x, !p -> !x
      return %y : !x
    })",
                                     topK, columns, keyword)}));
}

static Problem getGather(StringRef scheme, int64_t n, int64_t k, int topK) {
  Problem problem = withExperts(getProblem(scheme, n, k), MoeLayout::Ragged, 3);
  problem.topK = topK;
  return problem;
}

static void fillInOrder(const Matrix &matrix, ArrayRef<float> values) {
  int64_t columns = matrix.getLayout().columns;
  for (int64_t index : seq(std::ssize(values)))
    matrix.set(index / columns, index % columns, values[index]);
}

static std::vector<double> readInOrder(const Matrix &matrix) {
  std::vector<double> values;
  for (int64_t row : seq(matrix.getLayout().rows))
    for (int64_t column : seq(matrix.getLayout().columns))
      values.push_back(matrix.get(row, column));
  return values;
}

static testing::AssertionResult isRight(const Computation &kernel, int64_t m,
                                        ArrayRef<int64_t> rows = {}) {
  Operands operands = take(makeRandomOperands(kernel, m, m, rows));
  return isCorrect(operands, runAll(operands));
}

TEST(Routing, SortsAnyNumberOfSlots) {
  for (auto [topK, tokens] : {std::pair{1, 1}, {6, 3}, {maxTopK, 9}, {10, 450}})
    EXPECT_TRUE(isRight(getRoute(topK, 5), tokens));
  EXPECT_TRUE(isRight(getRoute(2, 1, 0, "i64"), 7));
  EXPECT_TRUE(isRight(getRoute(4, 3, 11), 40, {70, 0, 9}));
}

TEST(Routing, TakesAModelsSizes) {
  SKIP_WITHOUT_GPU("it takes a block for each expert");
  EXPECT_TRUE(isRight(getRoute(8, 128), 1 << 17));
  EXPECT_TRUE(isRight(getRoute(16, maxExperts), 4099));
  EXPECT_TRUE(isRight(getDispatch(6, 4096), 6 * 1001));
  EXPECT_TRUE(isRight(getCombine(10, 2560), 1001));
}

TEST(Routing, TellsSkippedIdsFromThoseOutOfRange) {
  Operands operands = take(makeRandomOperands(getRoute(2, 2, 4, "i64"), 4));
  fillInOrder(operands[Operand::ExpertMap], {1, -1, 0, 2});
  fillInOrder(operands[Operand::Ids], {0, -1, 1, 2, 3, 4, -2, 0x1p32F});
  Outputs outputs = take(runAll(operands));
  EXPECT_THAT(readInOrder(outputs.at(counts)), ElementsAre(1, 1));
  EXPECT_THAT(readInOrder(outputs.at(places)),
              ElementsAre(1, -1, -1, 0, -2, -2, -2, -2));
  EXPECT_TRUE(isCorrect(operands, outputs));
}

TEST(Routing, TheCheckFindsEachWrongResult) {
  Operands operands = take(makeRandomOperands(getRoute(2, 3), 6));
  for (Operand wrong : {counts, places, rowTokens}) {
    Outputs outputs = take(runAll(operands));
    const Matrix &matrix = outputs.at(wrong);
    matrix.set(0, 0, static_cast<float>(matrix.get(0, 0) + 1));
    EXPECT_FALSE(isCorrect(operands, outputs)) << getName(wrong);
  }
}

TEST(Routing, MovesRowsOfAnyWidth) {
  for (int columns : {1, 71, 720}) {
    EXPECT_TRUE(isRight(getDispatch(3, columns), 21, {9, 0, 5}));
    EXPECT_TRUE(isRight(getCombine(3, columns), 7));
    EXPECT_TRUE(isRight(getCombine(3, columns, "unsummed"), 21));
  }
}

TEST(Routing, APlaceOutOfRangeNamesNoRow) {
  Operands operands =
      take(makeRandomOperands(getDispatch(2, 1), 6, 0, {2, 0, 1}));
  fillInOrder(operands[Operand::A], {3, 5, 7});
  fillInOrder(operands[Operand::RouterWeights], {1, 2, 4, 8, 16, 32});
  fillInOrder(operands[Operand::Ids], {2, 6, -1, 0, 1, -2});
  Outputs outputs = take(runAll(operands));
  EXPECT_THAT(
      ArrayRef<double>(readInOrder(outputs.at(Operand::Out))).take_front(3),
      ElementsAre(40, 112, 3));
  EXPECT_TRUE(isCorrect(operands, outputs));
}

TEST(Routing, ASumSkipsOnlyMinusOne) {
  Operands operands = take(makeRandomOperands(getCombine(2, 1), 5));
  fillInOrder(operands[Operand::A],
              {NAN, 3, 5, NAN, NAN, NAN, NAN, NAN, NAN, NAN});
  fillInOrder(operands[Operand::RouterWeights],
              {2, 4, NAN, 8, NAN, INFINITY, 0, 0, 0, 0});
  fillInOrder(operands[Operand::Ids], {1, 2, -1, 1, -1, -1, 1, -2, 10, 2});
  EXPECT_THAT(readInOrder(take(run(operands))),
              ElementsAre(26, 24, 0, testing::IsNan(), testing::IsNan()));
}

TEST(Routing, AGemmGathersRowsOfAnyWidth) {
  for (int columns : {200, 202, 71})
    EXPECT_TRUE(isRight(getGather("bf16", 72, columns, 3), 21, {9, 0, 5}));
}

TEST(Routing, AGemmGathersUnderAnySchedule) {
  Operands operands = take(makeRandomOperands(getGather("w4a16", 128, 512, 5),
                                              300, 0, {270, 1, 29}));
  std::vector<std::string> schedules{"tile = [8, 64, 256]",
                                     "tile = [104, 128, 64]", "split_k = 2"};
  if (getArchitecture().hasTma)
    schedules.insert(schedules.end(),
                     {"tile = [256, 64, 64]", "split_k = 2, teams = 2"});
  for (const std::string &schedule : schedules)
    EXPECT_TRUE(isCorrect(operands, runAll(operands, schedule))) << schedule;
}

TEST(Routing, ATokenOutOfRangeSpoilsOnlyItsRow) {
  Operands operands =
      take(makeRandomOperands(getGather("bf16", 64, 64, 2), 4, 0, {4, 0, 0}));
  fillInOrder(operands[Operand::Ids], {1, 0, 1, 0});
  Matrix right = take(run(operands));
  fillInOrder(operands[Operand::Ids], {1, 0x1p30F, -1, 0});
  Matrix output = take(run(operands));
  for (int row : {0, 3})
    EXPECT_EQ(output.getRow(row), right.getRow(row));
}
