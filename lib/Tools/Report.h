//===- Report.h - What qgemm-run found --------------------------*- C++ -*-===//

#ifndef QGEMM_TOOLS_REPORT_H
#define QGEMM_TOOLS_REPORT_H

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Harness/Stopwatch.h"
#include "qgemm/Tuner/Tuner.h"

#include <optional>
#include <string>

namespace qgemm {

struct KernelReport {
  struct Timing {
    double seconds;
    Throughput throughput;
    bool coldWeights;
  };

  KernelSummary summary;
  int64_t m = 0;
  LiveRows live;
  std::string schedule;
  /// The tuning file that holds the schedule, if one does.
  std::string tuningFile;
  /// Set if this run tuned it.
  std::optional<Tuning> tuning;
  /// What the assembler said will make the kernel slow.
  std::string slowdowns;
  Check check;
  /// Only a correct kernel on a card has one.
  std::optional<Timing> timing;
};

/// As in "A = bf16, B = s4 * bf16 per 1 x 128".
std::string describeFormats(const GemmSpec &gemm);

struct Report {
  bool passed() const;
  std::string formatText() const;
  std::string formatJson() const;

  /// Set for a checkpoint's layer: which it is, and what to know about it.
  std::string layer;
  std::string note;
  std::string device;
  /// In the order in which they ran.
  std::vector<KernelReport> kernels;
  /// That several kernels take together, on a card.
  std::optional<double> seconds;
};

} // namespace qgemm

#endif // QGEMM_TOOLS_REPORT_H
