//===- Tuner.cpp - Finding the fastest schedule by timing -----------------===//

#include "qgemm/Tuner/Tuner.h"

#include "Candidates.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace qgemm;

namespace {
struct Round {
  /// Null tries the spread.
  std::vector<std::string> (Candidates::*vary)(const Knobs &) const;
  size_t leaders;
  size_t mostCandidates;
  /// The round ends when the card's time, over all rounds, reaches this.
  double deadline;
};

constexpr std::array rounds{Round{nullptr, 0, 60, 1.6},
                            Round{&Candidates::findNeighbours, 3, 30, 2.4},
                            Round{&Candidates::findNeighbours, 2, 15, 2.8},
                            Round{&Candidates::varyDerived, 2, 15, 3.2},
                            Round{&Candidates::varyDerived, 1, 8, 3.4}};
/// That a round tries even if one launch outlasts it.
constexpr size_t fewestCandidates = 3;

constexpr size_t finalists = 3;
constexpr int mostFinalPasses = 3;
/// No pass of the final begins after this much of the card's time in it.
constexpr double finalSeconds = 0.6;

/// Schedules with their times, in the order in which they were first timed.
using Times = MapVector<StringRef, std::vector<double>>;

class Tuner {
public:
  Tuner(Timer &timer, Journal &journal) : timer(timer), journal(journal) {}

  Expected<Tuning> run(const TuningSubject &subject);

private:
  Error runRound(const Round &round, const Candidates &candidates);
  /// Takes the leaders out of `quickTimes`, and sets the winner if one holds.
  Error runFinal();
  /// Adds the time of `schedule` to `times`, or else drops it from them.
  Error attempt(StringRef schedule, Timer::Effort effort, Times &times);

  Timer &timer;
  Journal &journal;
  Tuning result;
  /// Owns the text of each schedule.
  StringSet<> tried;
  Times quickTimes;
  double cardSeconds = 0;
};
} // namespace

static double getMedian(std::vector<double> times) {
  sort(times);
  return (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
}

static std::vector<StringRef> getLeaders(const Times &times, size_t count) {
  std::vector<StringRef> leaders(times.keys().begin(), times.keys().end());
  sort(leaders, [&](StringRef left, StringRef right) {
    return std::pair(getMedian(times.lookup(left)), times.find(left)) <
           std::pair(getMedian(times.lookup(right)), times.find(right));
  });
  leaders.resize(std::min(count, leaders.size()));
  return leaders;
}

Error Tuner::attempt(StringRef schedule, Timer::Effort effort, Times &times) {
  bool isQuick = effort == Timer::Effort::Quick;
  const Attempt *earlier = isQuick ? journal.find(schedule) : nullptr;
  Attempt outcome = earlier ? *earlier : timer.attempt(schedule.str(), effort);
  bool isTimed = outcome.verdict == Attempt::Verdict::Timed;
  if (earlier)
    ++result.resumed;
  else if (isQuick || !isTimed)
    if (Error error = journal.record(schedule, outcome))
      return error;
  cardSeconds += outcome.cardSeconds;
  if (isTimed) {
    times[schedule].push_back(outcome.microseconds);
    return Error::success();
  }

  times.erase(schedule);
  std::string failure = formatv("'{0}': {1}", schedule, outcome.reason);
  if (timer.isLost())
    return makeRunFailure("a candidate faulted or hung: {0}; tune again to go "
                          "on without it",
                          failure);
  (outcome.verdict == Attempt::Verdict::Wrong ? result.wrong : result.refused)
      .push_back(std::move(failure));
  return Error::success();
}

Error Tuner::runRound(const Round &round, const Candidates &candidates) {
  std::vector<std::vector<std::string>> lists;
  if (round.vary)
    for (StringRef leader : getLeaders(quickTimes, round.leaders))
      lists.push_back((candidates.*round.vary)(Knobs(leader)));
  else
    lists.push_back(candidates.spread());
  std::vector<std::string> schedules = takeInTurns(lists);
  erase_if(schedules, [&](StringRef text) { return tried.contains(text); });
  schedules.resize(std::min(schedules.size(), round.mostCandidates));

  timer.announce(filter_to_vector(
      schedules, [&](StringRef text) { return !journal.find(text); }));
  for (auto [index, schedule] : enumerate(schedules)) {
    if (index >= fewestCandidates && cardSeconds >= round.deadline)
      break;
    if (Error error = attempt(tried.insert(schedule).first->getKey(),
                              Timer::Effort::Quick, quickTimes))
      return error;
  }
  return Error::success();
}

Error Tuner::runFinal() {
  // The untuned schedule goes first, and so wins a tie.
  StringRef untuned = result.untunedSchedule;
  std::vector<StringRef> entrants;
  if (quickTimes.erase(untuned))
    entrants.push_back(untuned);
  for (StringRef leader : getLeaders(quickTimes, finalists)) {
    quickTimes.erase(leader);
    entrants.push_back(leader);
  }
  timer.announce(std::vector<std::string>(entrants.begin(), entrants.end()));

  // Taking turns shares out any drift in the card's clock.
  Times times;
  double deadline = cardSeconds + finalSeconds;
  for (int pass = 0; pass < mostFinalPasses && cardSeconds < deadline; ++pass)
    for (StringRef schedule : entrants)
      if (pass == 0 || times.contains(schedule))
        if (Error error = attempt(schedule, Timer::Effort::Careful, times))
          return error;

  for (StringRef leader : getLeaders(times, times.size())) {
    Times proven;
    if (Error error = attempt(leader, Timer::Effort::Proof, proven))
      return error;
    if (!proven.empty()) {
      result.schedule = leader;
      result.microseconds = getMedian(times[leader]);
      break;
    }
    times.erase(leader);
  }
  if (times.contains(untuned))
    result.untunedMicroseconds = getMedian(times[untuned]);
  return Error::success();
}

Expected<Tuning> Tuner::run(const TuningSubject &subject) {
  Expected<std::vector<std::string>> ranking =
      rankSchedules(subject.kernel, subject.getOptions(subject.fixed));
  if (!ranking)
    return ranking.takeError();
  result.legal = std::ssize(*ranking);
  result.untunedSchedule = ranking->front();

  Candidates candidates(subject, *ranking);
  for (const Round &round : rounds)
    if (Error error = runRound(round, candidates))
      return error;
  result.tried = tried.size();

  while (result.schedule.empty() && !quickTimes.empty())
    if (Error error = runFinal())
      return error;
  if (!result.schedule.empty())
    return std::move(result);
  // Nothing is left to resume, and the cause may have passed by the next run.
  return joinErrors(
      makeRunFailure(
          "none of {0} candidates ran correctly; the first was {1}",
          result.tried,
          (result.wrong.empty() ? result.refused : result.wrong).front()),
      journal.discard());
}

Expected<Tuning> qgemm::tune(const TuningSubject &subject, Timer &timer,
                             Journal &journal) {
  return Tuner(timer, journal).run(subject);
}
