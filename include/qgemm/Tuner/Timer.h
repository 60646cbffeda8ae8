//===- Timer.h - Checking and timing candidates -----------------*- C++ -*-===//

#ifndef QGEMM_TUNER_TIMER_H
#define QGEMM_TUNER_TIMER_H

#include "qgemm/Jit/Subject.h"
#include "qgemm/Reference/Operands.h"
#include "qgemm/Simulator/Device.h"

namespace qgemm {

/// What became of one candidate.
struct Attempt {
  enum class Verdict : uint8_t {
    Timed,
    /// It could not be compiled or loaded.
    Refused,
    /// Its output was wrong, or it faulted.
    Wrong
  };

  Verdict verdict = Verdict::Timed;
  double microseconds = 0;
  /// How long the check and the timing kept the card.
  double cardSeconds = 0;
  /// Why it was not timed.
  std::string reason{};
};

class Timer {
public:
  enum class Effort : uint8_t {
    Quick,
    /// By the benchmark's method, though only a sample is checked.
    Careful,
    /// Also checks every row, before and after the timed launches.
    Proof
  };

  virtual ~Timer() = default;

  /// Starts to compile the schedules that will be tried next, in that order.
  virtual void announce(llvm::ArrayRef<std::string> schedules) = 0;
  /// `schedule` was among the last to be announced.
  virtual Attempt attempt(const std::string &schedule, Effort effort) = 0;
  /// Whether a fault has made every further attempt useless.
  virtual bool isLost() = 0;
};

/// `device` is a card, and `operands` have a live row.
llvm::Expected<std::unique_ptr<Timer>>
createCardTimer(Device &device, const TuningSubject &subject,
                const Operands &operands);

} // namespace qgemm

#endif // QGEMM_TUNER_TIMER_H
