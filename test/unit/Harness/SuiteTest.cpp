//===- SuiteTest.cpp - The benchmark's input and output -------------------===//

#include "Suite.h"
#include "Csv.h"
#include "Matchers.h"

using namespace qgemm::bench;
using namespace qgemm::test;

static auto parse(llvm::StringRef text) {
  return parseSuite(text, "file", take(Subject::parse("fp8")));
}

TEST(Suite, GroupsLinesByShapeAndKeepsTheirOrder) {
  std::vector<Trial> trials =
      take(parse("# M N K\r\n8 256 128 stages = 4\r\n\n 64\t128 512\n8 256 128 "
                 "stages = 2"));
  ASSERT_EQ(trials.size(), 3U);
  EXPECT_EQ(trials[0].shape, (Shape{.n = 128, .k = 512, .m = 64}));
  EXPECT_EQ(trials[0].schedule, "");
  EXPECT_EQ(trials[1].schedule, "stages = 4");
  EXPECT_EQ(trials[2].schedule, "stages = 2");
}

TEST(Suite, LinesMayNameTheirScheme) {
  std::vector<Trial> trials =
      take(parse("w4a16-t 1 256 128 stages = 4\n8 512 128\nw4a16 2 256 128"));
  ASSERT_EQ(trials.size(), 3U);
  EXPECT_EQ(trials[0].subject.getName(), "fp8");
  EXPECT_EQ(trials[1].subject.getName(), "w4a16");
  EXPECT_EQ(trials[2].subject.getName(), "w4a16-t");
  EXPECT_EQ(trials[2].schedule, "stages = 4");
  // N and K are the weight's, so the transposed GEMM sums over N.
  EXPECT_EQ(trials[1].getProblem().k, 128);
  EXPECT_EQ(trials[2].getProblem().k, 256);
}

TEST(Suite, ExpertsHaveMLiveRowsEach) {
  std::vector<Trial> trials = take(parse(
      "fp8-contiguous 130 256 128 3 stages = 4\n"
      "fp8-masked+silu-mul-fp8 130 256 128 3\nsilu-mul-fp8 130 128 256 3"));
  ASSERT_EQ(trials.size(), 3U);
  for (const Trial &trial : trials)
    EXPECT_EQ(trial.getCounts(), std::vector<int64_t>(3, 130));
  EXPECT_EQ(trials[0].countRows(), 768);
  EXPECT_EQ(trials[0].schedule, "stages = 4");
  EXPECT_EQ(trials[1].subject.getName(), "fp8-masked+silu-mul-fp8");
  EXPECT_EQ(trials[1].countRows(), 130);
  EXPECT_TRUE(trials[1].getProblem().quantization);
  EXPECT_EQ(trials[2].countRows(), 6144);
  EXPECT_EQ(trials[2].getOptions().expectedM, 130);
}

TEST(Suite, NamesTheLineAtFault) {
  EXPECT_ERROR(parse("1 2 3 4"), "file:1: E is 4, which needs -masked");
  EXPECT_ERROR(parse("fp8-masked 1 2 3 0"), "file:1: there are 0 experts");
  EXPECT_ERROR(parse("silu-mul 1 64 64"), "N is 64, but the output is 32 wide");
  EXPECT_ERROR(parse("silu-mul-masked 1 32 64"), "takes no suffix");
  EXPECT_ERROR(parse("1 2 3\n\n4 5"), "file:3: expected 'M N K'");
  EXPECT_ERROR(parse("1 2 3x"), "file:1: expected 'M N K'");
  EXPECT_ERROR(parse("1 0 3"), "file:1: N is 0");
  EXPECT_ERROR(parse("0 2 3"), "nothing to time");
  EXPECT_ERROR(parse("w5 1 2 3"), "file:1: scheme 'w5' is not supported");
  EXPECT_ERROR(parse("# empty"), "lists no shape");
}

static std::vector<Trial> getSuite(llvm::StringRef name) {
  return getStandardSuite(take(Subject::parse(name)));
}

TEST(Suite, ActivationsScaledByTokenTakeTheShapesOfW4A16) {
  std::vector<Trial> expected = getSuite("w4a16");
  for (const char *name :
       {"fp8", "w8a8", "w4a8-channel", "w4a8-group", "w4a8-fp8"})
    EXPECT_TRUE(std::ranges::equal(getSuite(name), expected, {}, &Trial::shape,
                                   &Trial::shape))
        << name;
}

TEST(Suite, OutputsAreThoseOfThePeers) {
  using enum qgemm::ElementType;
  EXPECT_EQ(getSuite("w8a8").front().getProblem().output, BF16);
  EXPECT_EQ(getSuite("w4a8-channel").front().getProblem().output, F16);
  EXPECT_EQ(getSuite("w4a8-group").front().getProblem().output, F16);
}

TEST(Suite, SuffixesChooseF16AndFloatZeros) {
  using enum qgemm::ElementType;
  Trial hqq = getSuite("w4a16-hqq-f16-t").front();
  EXPECT_EQ(hqq.subject.getName(), "w4a16-hqq-f16-t");
  EXPECT_EQ(hqq.getProblem().a.codes, F16);
  EXPECT_EQ(hqq.getProblem().b.zero.value_or(qgemm::Scale{}).type, F16);
  qgemm::Problem integers = getSuite("w8a8-f16").front().getProblem();
  EXPECT_EQ(integers.a.codes, S8);
  EXPECT_EQ(integers.output, F16);
  EXPECT_ERROR(Subject::parse("w8a16-fp8-hqq"), "takes no float zeros");
}

TEST(Suite, ExpertsWithTheirOwnCountsHaveRoomForM) {
  Trial trial = take(parse("silu-mul-fp8 512 128 256 2")).front();
  trial.liveRows = {100, 300};
  EXPECT_EQ(trial.countRows(), 512);
  EXPECT_EQ(trial.getCounts(), trial.liveRows);
  EXPECT_EQ(trial.getOptions().expectedM, 200);
}

TEST(Csv, TextStaysText) {
  EXPECT_EQ(toCsvField(""), "");
  EXPECT_EQ(toCsvField("a, \"b\"\nc"), R"("a, ""b"" c")");
  for (std::string formula : {"=1", "+1", "-1", "@a"})
    EXPECT_EQ(toCsvField("\t" + formula), "\"'" + formula + '"');
}
