//===- TunerTest.cpp - The search, against a made-up card -----------------===//

#include "InFolder.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Jit/Knobs.h"
#include "qgemm/Tuner/Tuner.h"

#include <set>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using namespace testing;

namespace {
using Verdict = Attempt::Verdict;
using Effort = Timer::Effort;

struct FakeTimer : Timer {
  void announce(ArrayRef<std::string> schedules) override {
    announced = schedules;
  }
  Attempt attempt(const std::string &schedule, Effort effort) override {
    EXPECT_THAT(announced, Contains(schedule));
    if (effort == Effort::Quick)
      quick.push_back(schedule);
    Knobs knobs(schedule);
    cardSeconds += secondsEach;
    Verdict verdict = judge(knobs, effort);
    return {verdict, getTime(knobs, effort), secondsEach,
            verdict == Verdict::Timed ? "" : "why"};
  }
  bool isLost() override { return lost; }

  std::function<double(const Knobs &, Effort)> getTime =
      [](const Knobs &, Effort) { return 10; };
  std::function<Verdict(const Knobs &, Effort)> judge =
      [](const Knobs &, Effort) { return Verdict::Timed; };
  double secondsEach = 0.02;
  bool lost = false;

  std::vector<std::string> announced;
  std::vector<std::string> quick;
  double cardSeconds = 0;
};

class TunerTest : public InFolder {
protected:
  Journal openJournal() const {
    return take(Journal::open(locate("tuning.json"), {"card", 132}, subject));
  }
  Expected<Tuning> run(FakeTimer &timer) const {
    Journal journal = openJournal();
    return tune(subject, timer, journal);
  }
  std::string getUntuned() const {
    return take(subject.complete(subject.fixed));
  }

  TuningSubject subject{findScheme("fp8-block")->getProblem(4096, 4096), 512};
  FakeTimer timer;
};
} // namespace

static std::set<StringRef> listValues(ArrayRef<std::string> schedules,
                                      StringRef knob) {
  std::set<StringRef> values;
  for (const std::string &schedule : schedules)
    values.insert(Knobs(schedule).get(knob));
  return values;
}

TEST(Knobs, ReadsAndReplaces) {
  Knobs knobs("tile = [8, 64, 128], stages = 4, stream = true");
  EXPECT_EQ(knobs.get("tile"), "[8, 64, 128]");
  EXPECT_EQ(knobs.get("stream"), "true");
  EXPECT_EQ(knobs.get("band"), "");
  EXPECT_EQ(knobs.replace("stages", "12"),
            "tile = [8, 64, 128], stages = 12, stream = true");
  EXPECT_TRUE(knobs.includes(Knobs("")));
  EXPECT_TRUE(knobs.includes(Knobs("stages = 4, stream = true")));
  EXPECT_FALSE(knobs.includes(Knobs("stages = 40")));
}

TEST_F(TunerTest, TriesLegalSchedulesOfManyKindsOnce) {
  Tuning tuning = take(run(timer));
  EXPECT_EQ(tuning.tried, std::ssize(timer.quick));
  EXPECT_THAT(std::set(timer.quick.begin(), timer.quick.end()),
              SizeIs(tuning.tried));
  for (const std::string &schedule : timer.quick)
    EXPECT_EQ(take(subject.complete(schedule)), schedule);
  EXPECT_THAT(listValues(timer.quick, "tile"), SizeIs(Ge(12)));
  for (StringRef knob : {"split_k", "multicast", "stages", "band"})
    EXPECT_THAT(listValues(timer.quick, knob), SizeIs(Ge(3))) << knob.str();
  for (StringRef knob : {"swap", "occupancy", "stream"})
    EXPECT_THAT(listValues(timer.quick, knob), SizeIs(2)) << knob.str();
}

TEST_F(TunerTest, KeepsTheUntunedScheduleInATie) {
  EXPECT_EQ(take(run(timer)).schedule, getUntuned());
}

TEST_F(TunerTest, CombinesGainsThatTheModelCannotSee) {
  Knobs best("stages = 2, store_buffers = 0, stream = true");
  timer.getTime = [&](const Knobs &knobs, Effort) {
    return 10 + count_if(best, [&](Knobs::Knob knob) {
             return knobs.get(knob.name) != knob.value;
           });
  };
  Tuning tuning = take(run(timer));
  EXPECT_TRUE(Knobs(tuning.schedule).includes(best)) << tuning.schedule;
  EXPECT_EQ(tuning.microseconds, 10);
  EXPECT_THAT(tuning.untunedMicroseconds, Optional(Gt(10)));
}

TEST_F(TunerTest, LetsTheFinalOverruleQuickTimes) {
  std::string untuned = getUntuned();
  timer.getTime = [&](const Knobs &knobs, Effort effort) {
    return knobs.getText() == untuned ? 10 : effort == Effort::Quick ? 5 : 11;
  };
  EXPECT_EQ(take(run(timer)).schedule, untuned);
}

TEST_F(TunerTest, LeavesFixedKnobsAlone) {
  subject.fixed = "stages = 3, occupancy = 1, stream = false";
  EXPECT_GT(take(run(timer)).tried, 20);
  for (const std::string &schedule : timer.quick)
    EXPECT_TRUE(Knobs(schedule).includes(Knobs(subject.fixed))) << schedule;
}

TEST_F(TunerTest, TriesFewerOfASlowKernel) {
  timer.secondsEach = 0.1;
  EXPECT_GT(take(run(timer)).tried, 20);
  EXPECT_LT(timer.cardSeconds, 5);
}

TEST_F(TunerTest, NeverKeepsAWrongCandidate) {
  for (Effort caught : {Effort::Quick, Effort::Careful, Effort::Proof}) {
    auto isWrong = [](const Knobs &knobs) {
      return knobs.get("split_k") == "2";
    };
    timer.getTime = [&](const Knobs &knobs, Effort) {
      return isWrong(knobs) ? 1 : 10;
    };
    timer.judge = [&](const Knobs &knobs, Effort effort) {
      return isWrong(knobs) && effort >= caught ? Verdict::Wrong
                                                : Verdict::Timed;
    };
    Tuning tuning = take(run(timer));
    EXPECT_EQ(tuning.microseconds, 10);
    EXPECT_THAT(tuning.wrong,
                AllOf(Not(IsEmpty()), Each(HasSubstr("split_k = 2"))));
    ASSERT_OK(openJournal().discard());
  }
}

TEST_F(TunerTest, FailsIfNothingRuns) {
  timer.judge = [](const Knobs &, Effort) { return Verdict::Refused; };
  EXPECT_ERROR(run(timer), "candidates ran correctly; the first was 'tile");
  EXPECT_EQ(countFiles(), 0);
}

TEST_F(TunerTest, ResumesFromAJournalThatWasCutShort) {
  auto getTime = [](const Knobs &knobs, Effort) {
    return 10 + static_cast<size_t>(hash_value(knobs.getText())) % 1000;
  };
  timer.getTime = getTime;
  Tuning whole = take(run(timer));
  std::string path = openJournal().getPath();
  std::string lines = take(readFile(path))->getBuffer().str();
  ASSERT_OK(writeFile(path, StringRef(lines).take_front(lines.size() / 2)));

  FakeTimer second;
  second.getTime = getTime;
  Tuning resumed = take(run(second));
  EXPECT_EQ(resumed.schedule, whole.schedule);
  EXPECT_GT(resumed.resumed, whole.tried / 3);
  EXPECT_THAT(
      second.quick,
      ElementsAreArray(ArrayRef(timer.quick).drop_front(resumed.resumed)));
  EXPECT_EQ(take(run(second)).resumed, whole.tried);

  ++subject.m;
  EXPECT_EQ(take(run(second)).resumed, 0);
}

TEST_F(TunerTest, PassesByACandidateThatFaulted) {
  timer.judge = [&](const Knobs &, Effort) {
    timer.lost = timer.quick.size() == 5;
    return timer.lost ? Verdict::Wrong : Verdict::Timed;
  };
  EXPECT_ERROR(run(timer), "a candidate faulted or hung");

  FakeTimer second;
  EXPECT_THAT(take(run(second)).wrong,
              ElementsAre(HasSubstr(timer.quick.back())));
  EXPECT_THAT(second.quick, Not(Contains(timer.quick.back())));
}
