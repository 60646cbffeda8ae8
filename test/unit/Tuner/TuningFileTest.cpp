//===- TuningFileTest.cpp - Keeping and finding schedules -----------------===//

#include "InFolder.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Jit/TuningFile.h"

#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using namespace testing;

namespace {
class TuningFileTest : public InFolder {
protected:
  std::string getPath() const { return locate("tuning.json"); }
  Error store(StringRef schedule, double microseconds = 10) const {
    return TuningFile::store(getPath(), card, subject, schedule, microseconds);
  }
  TuningFile::Choice choose() const {
    return take(TuningFile::read(getPath())).choose(card, subject);
  }
  void edit(StringRef from, StringRef to) const {
    std::string text = read("tuning.json");
    text.replace(text.find(from), from.size(), to);
    ASSERT_OK(writeFile(getPath(), StringRef(text)));
  }

  TunedCard card{"card", 132};
  TuningSubject subject{findScheme("w4a16")->getProblem(512, 1024), 16};
};
} // namespace

TEST_F(TuningFileTest, IsKeyedByCardKernelAndRows) {
  ASSERT_OK(store("band = 7"));
  EXPECT_THAT(choose().schedule, HasSubstr("band = 7"));
  EXPECT_EQ(countFiles(), 1);
  for (int64_t *key : {&card.multiprocessors, &subject.m}) {
    *key *= 2;
    EXPECT_EQ(choose().schedule, "");
    *key /= 2;
  }
  subject.kernel = findScheme("w4a16")->getProblem(1024, 1024);
  EXPECT_EQ(choose().schedule, "");
  Problem biased = findScheme("w4a16")->getProblem(512, 1024);
  biased.bias = ElementType::BF16;
  subject.kernel = biased;
  EXPECT_EQ(choose().schedule, "");
}

TEST_F(TuningFileTest, FindsEveryScheme) {
  ASSERT_OK(writeFile(getPath(), {}));
  for (const Scheme &scheme : getSchemes()) {
    if (!scheme.hasGemm())
      continue;
    subject.kernel = scheme.getProblem(512, 1024);
    EXPECT_EQ(choose().schedule, "");
    ASSERT_OK(store("band = 7"));
    EXPECT_THAT(choose().schedule, HasSubstr("band = 7")) << scheme.name;
  }
}

TEST_F(TuningFileTest, ReplacesOnlyTheSameSubject) {
  ASSERT_OK(store("band = 7", 5));
  ASSERT_OK(store("band = 8", 10));
  subject.fixed = "stages = 2";
  EXPECT_EQ(choose().schedule, "");
  ASSERT_OK(store("stages = 2, band = 9", 20));
  EXPECT_THAT(choose().schedule, HasSubstr("band = 9"));
  subject.fixed.clear();
  EXPECT_THAT(choose().schedule, HasSubstr("band = 8"));
}

TEST_F(TuningFileTest, KeepsWhatItDoesNotKnow) {
  ASSERT_OK(store("band = 7"));
  edit("qgemm.matmul", "qgemm.later_op");
  EXPECT_EQ(choose().schedule, "");
  ASSERT_OK(store("band = 8"));
  edit(R"("schedule": "band = 8")", R"("schedule": "band = 8", "by": "me")");
  edit(R"("version")", R"("site": [1, {}], "version")");
  ASSERT_OK(store("band = 9"));
  EXPECT_THAT(read("tuning.json"),
              AllOf(HasSubstr("qgemm.later_op"), HasSubstr(R"("by": "me")"),
                    HasSubstr("site"), Not(HasSubstr("band = 8"))));
}

TEST_F(TuningFileTest, WarnsOfAnIllegalSchedule) {
  for (StringRef schedule : {"split_k = 64", "retired_knob = 1"}) {
    ASSERT_OK(store(schedule));
    EXPECT_EQ(choose().schedule, "");
    EXPECT_THAT(choose().warnings, ElementsAre(HasSubstr("no longer legal")));
  }
}

TEST_F(TuningFileTest, NeverOverwritesWhatItCannotRead) {
  ASSERT_OK(store("band = 7"));
  std::string good = read("tuning.json");
  std::string deep(100000, '[');
  for (auto [from, to, cause] : std::vector<std::array<StringRef, 3>>{
           {R"("version": 1)", R"("version": 2)", "it has version 2"},
           {R"("version": 1)", R"("version": "1")", "number 'version'"},
           {"qgemm-tuning", "other", "its 'format' is not"},
           {"entries", "items", "no list 'entries'"},
           {"[", "[3,", "entry 0 is not an object"},
           {R"("m": 16)", R"("m": 1.5)", "entry 0 has no whole number 'm'"},
           {"card", "gpu", "entry 0 has no string 'card'"},
           {"band = 7", "", "empty 'schedule'"},
           {"]", "", "is not JSON"},
           {"[", deep, "nests too deeply"}}) {
    ASSERT_OK(writeFile(getPath(), StringRef(good)));
    edit(from, to);
    std::string damaged = read("tuning.json");
    EXPECT_ERROR(TuningFile::checkStorable(getPath()), cause);
    EXPECT_ERROR(store("band = 8"), getPath());
    EXPECT_EQ(read("tuning.json"), damaged);
  }
}

TEST_F(TuningFileTest, LosesNothingAmongProcesses) {
  constexpr int processes = 8;
  constexpr int storesEach = 5;
  std::vector<pid_t> children;
  for (int process = 0; process < processes; ++process) {
    children.push_back(fork());
    if (children.back() != 0)
      continue;
    // One dies while it holds the lock.
    if (process == 0)
      cantFail(withFileLock(getPath(), []() -> Error { _exit(0); }));
    for (int index = 0; index < storesEach; ++index) {
      subject.m = process * storesEach + index;
      ExitOnError()(store("band = 7"));
    }
    _exit(0);
  }
  for (pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  for (subject.m = storesEach; subject.m < int64_t{processes} * storesEach;
       ++subject.m)
    EXPECT_THAT(choose().schedule, HasSubstr("band = 7")) << subject.m;
}
