//===- SweepTest.cpp - The schedules that a sweep times -------------------===//

#include "Sweep.h"
#include "Matchers.h"

#include <regex>
#include <set>

using namespace qgemm::bench;
using namespace qgemm::test;
using testing::ElementsAre;

static std::vector<Trial> expand(llvm::StringRef line, size_t count,
                                 std::optional<uint64_t> seed = std::nullopt) {
  return take(expandTrials(take(parseSuite(line, "file", {})), count, seed));
}

static std::vector<int> getRanks(llvm::ArrayRef<Trial> trials) {
  std::vector<int> ranks;
  for (const Trial &trial : trials)
    ranks.push_back(trial.rank.value_or(0));
  return ranks;
}

/// Its schedule, less the knobs in which twins differ.
static std::string getFamily(const Trial &trial) {
  static const std::regex minor(
      R"(\d+\]|(stages|partials|band|store_buffers|stream|defer_next) = \w+)");
  return std::regex_replace(trial.schedule, minor, "");
}

TEST(Sweep, VariedSampleHasTheBestFewAndThenOneOfEachFamily) {
  for (const char *line : {"w4a16 16 4096 4096", "fp8-block 512 4096 7168"}) {
    std::vector<Trial> all = expand(line, 100000);
    std::vector<Trial> sample = expand(line, 20, 1);
    ASSERT_EQ(sample.size(), 20U) << line;
    EXPECT_THAT(getRanks(llvm::ArrayRef(sample).take_front(4)),
                ElementsAre(1, 2, 3, 4));
    for (const Trial &trial : llvm::drop_begin(sample, 4)) {
      auto first = std::ranges::find(all, getFamily(trial), getFamily);
      EXPECT_EQ(first->rank, trial.rank);
      EXPECT_EQ(first->schedule, trial.schedule);
    }
  }
}

TEST(Sweep, VariedSampleFollowsItsSeed) {
  const char *line = "w4a16 16 4096 4096";
  EXPECT_EQ(getRanks(expand(line, 12, 1)), getRanks(expand(line, 12, 1)));
  EXPECT_NE(getRanks(expand(line, 12, 1)), getRanks(expand(line, 12, 2)));
  EXPECT_THAT(getRanks(expand(line, 2, 1)), ElementsAre(1, 2));
}

TEST(Sweep, VariedSampleLeavesOutSlowFamilies) {
  const char *line = "fp8 4096 4096 4096";
  std::set<std::string> families;
  for (const Trial &trial : expand(line, 100000))
    families.insert(getFamily(trial));
  EXPECT_LT(expand(line, 100000, 1).size(), families.size() / 2);
}

TEST(Sweep, ListedScheduleIsNotVaried) {
  std::vector<Trial> trials = expand("fp8 8 256 128 stages = 4", 20, 1);
  ASSERT_EQ(trials.size(), 1U);
  EXPECT_EQ(trials.front().schedule, "stages = 4");
}
