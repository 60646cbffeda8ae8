//===- Report.h - What qgemm-run found --------------------------*- C++ -*-===//

#ifndef QGEMM_TOOLS_REPORT_H
#define QGEMM_TOOLS_REPORT_H

#include "qgemm/Runner/Stopwatch.h"

#include <optional>
#include <string>

namespace qgemm {

struct Report {
  struct Timing {
    double seconds;
    Throughput throughput;
    bool coldWeights;
  };

  std::string formatText() const;
  std::string formatJson() const;

  Problem problem;
  int64_t m = 0;
  std::string device;
  std::string schedule;
  /// What the assembler said will make the kernel slow.
  std::string slowdowns;
  Check check;
  /// Only a correct kernel on a card has one.
  std::optional<Timing> timing;
};

} // namespace qgemm

#endif // QGEMM_TOOLS_REPORT_H
