//===- Progress.h - Tells the user how long a launch will take --*- C++ -*-===//

#ifndef QGEMM_SIMULATOR_PROGRESS_H
#define QGEMM_SIMULATOR_PROGRESS_H

#include "llvm/Support/raw_ostream.h"

#include <chrono>

namespace qgemm::sim {

/// Says nothing about short work. After that it keeps one line up to date on a
/// terminal, and writes ever rarer lines elsewhere.
class ProgressReport {
public:
  using Seconds = std::chrono::duration<double>;

  explicit ProgressReport(llvm::raw_ostream &stream) : stream(stream) {}
  ~ProgressReport();

  /// `share` of the work has taken `elapsed`.
  void update(double share, Seconds elapsed);

private:
  llvm::raw_ostream &stream;
  Seconds nextReport{2};
  /// The length of the line that a terminal is showing.
  size_t shown = 0;
};

} // namespace qgemm::sim

#endif // QGEMM_SIMULATOR_PROGRESS_H
