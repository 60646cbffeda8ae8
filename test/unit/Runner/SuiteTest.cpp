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
  // N and K are the weight's, so the transposed product sums over N.
  EXPECT_EQ(trials[1].getProblem().k, 128);
  EXPECT_EQ(trials[2].getProblem().k, 256);
}

TEST(Suite, NamesTheLineAtFault) {
  EXPECT_ERROR(parse("1 2 3\n\n4 5"), "file:3: expected 'M N K'");
  EXPECT_ERROR(parse("1 2 3x"), "file:1: expected 'M N K'");
  EXPECT_ERROR(parse("1 0 3"), "file:1: N is 0");
  EXPECT_ERROR(parse("0 2 3"), "nothing to time");
  EXPECT_ERROR(parse("w5 1 2 3"), "file:1: scheme 'w5' is not supported");
  EXPECT_ERROR(parse("# empty"), "lists no shape");
}

TEST(Csv, TextStaysText) {
  EXPECT_EQ(toCsvField(""), "");
  EXPECT_EQ(toCsvField("a, \"b\"\nc"), R"("a, ""b"" c")");
  for (std::string formula : {"=1", "+1", "-1", "@a"})
    EXPECT_EQ(toCsvField("\t" + formula), "\"'" + formula + '"');
}
