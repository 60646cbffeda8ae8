//===- Tuner.h - Finding the fastest schedule by timing ---------*- C++ -*-===//
//
// Quick rounds first try schedules of many kinds, and then small changes to the
// fastest so far. A final times the leaders and the untuned schedule carefully.
// Rounds are limited by the card's time, and not by the clock, so a host with
// fewer cores finds as good a schedule.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_TUNER_TUNER_H
#define QGEMM_TUNER_TUNER_H

#include "qgemm/Tuner/Journal.h"

namespace qgemm {

struct Tuning {
  /// The winner, which may be the untuned schedule.
  std::string schedule;
  double microseconds = 0;
  /// The cost model's choice. It has no time if it failed.
  std::string untunedSchedule;
  std::optional<double> untunedMicroseconds;

  /// The schedules that the cost model ranked, those that were tried, and those
  /// of them that the journal already had.
  int64_t legal = 0;
  int64_t tried = 0;
  int64_t resumed = 0;
  /// A schedule and its reason for each candidate with that verdict.
  std::vector<std::string> refused;
  std::vector<std::string> wrong;
};

/// Fails if no candidate is correct, or if one makes the card useless. The
/// journal then holds that candidate, so that the next run passes it by.
llvm::Expected<Tuning> tune(const TuningSubject &subject, Timer &timer,
                            Journal &journal);

} // namespace qgemm

#endif // QGEMM_TUNER_TUNER_H
