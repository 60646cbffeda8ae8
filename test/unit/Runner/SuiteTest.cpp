//===- SuiteTest.cpp - The benchmark's input and output -------------------===//

#include "Suite.h"
#include "Csv.h"
#include "Matchers.h"

using namespace qgemm::bench;
using namespace qgemm::test;

TEST(Suite, GroupsLinesByShapeAndKeepsTheirOrder) {
  std::vector<Trial> trials = take(parseSuite(
      "# M N K\r\n8 256 128 stages = 4\r\n\n 64\t128 512\n8 256 128 stages = 2",
      "file"));
  ASSERT_EQ(trials.size(), 3U);
  EXPECT_EQ(trials[0].shape, (Shape{.n = 128, .k = 512, .m = 64}));
  EXPECT_EQ(trials[0].schedule, "");
  EXPECT_EQ(trials[1].schedule, "stages = 4");
  EXPECT_EQ(trials[2].schedule, "stages = 2");
}

TEST(Suite, NamesTheLineAtFault) {
  EXPECT_ERROR(parseSuite("1 2 3\n\n4 5", "file"), "file:3: expected 'M N K'");
  EXPECT_ERROR(parseSuite("1 2 3x", "file"), "file:1: expected 'M N K'");
  EXPECT_ERROR(parseSuite("1 0 3", "file"), "file:1: N is 0");
  EXPECT_ERROR(parseSuite("0 2 3", "file"), "nothing to time");
  EXPECT_ERROR(parseSuite("# empty", "file"), "lists no shape");
}

TEST(Csv, TextStaysText) {
  EXPECT_EQ(toCsvField(""), "");
  EXPECT_EQ(toCsvField("a, \"b\"\nc"), R"("a, ""b"" c")");
  for (std::string formula : {"=1", "+1", "-1", "@a"})
    EXPECT_EQ(toCsvField("\t" + formula), "\"'" + formula + '"');
}
