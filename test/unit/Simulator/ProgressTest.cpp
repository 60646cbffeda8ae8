//===- ProgressTest.cpp - The estimate of a long launch -------------------===//

#include "Snippet.h"

#include "qgemm/Simulator/Progress.h"

#include <gtest/gtest.h>

using namespace qgemm::sim;
using Seconds = ProgressReport::Seconds;

TEST(Progress, ALongRunReportsWhileItRuns) {
  Snippet snippet;
  Seconds elapsed(0);
  for (int trips = 1 << 16; elapsed < Seconds(0.5); trips *= 2) {
    snippet.body =
        "scf.for %i = %c0 to %c" + std::to_string(trips) + " step %c1 : i32 {}";
    auto start = std::chrono::steady_clock::now();
    ASSERT_EQ(snippet.run(), "");
    elapsed = std::chrono::steady_clock::now() - start;
  }
  EXPECT_GT(snippet.reports, 0);
}

TEST(Progress, ShortWorkSaysNothing) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  ProgressReport(stream).update(0.5, Seconds(1));
  EXPECT_EQ(text, "");
}

TEST(Progress, ALogGetsEverRarerEstimates) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  ProgressReport report(stream);
  report.update(1.0 / 4096, Seconds(2));
  report.update(1.0 / 2048, Seconds(3));
  report.update(1.0 / 64, Seconds(4));
  report.update(0.5, Seconds(8));
  EXPECT_EQ(text, "simulating: 0%, about 2.3 h left\n"
                  "simulating: 1%, about 4 min left\n"
                  "simulating: 50%, about 8 s left\n");
}

TEST(Progress, ATerminalGetsOneLineThatIsThenErased) {
  struct Terminal : llvm::raw_string_ostream {
    using raw_string_ostream::raw_string_ostream;
    bool is_displayed() const override { return true; }
  };
  std::string text;
  Terminal stream(text);
  ProgressReport(stream).update(0.5, Seconds(3));
  EXPECT_EQ(text, "\rsimulating: 50%, about 3 s left"
                  "\r                               \r");
}
