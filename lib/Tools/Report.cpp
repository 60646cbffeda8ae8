//===- Report.cpp - What qgemm-run found ----------------------------------===//

#include "Report.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

static std::string describe(const BlockAxis &axis) {
  return axis.isWhole() ? "all" : std::to_string(axis.size);
}

static std::string describe(const Format &format) {
  std::string text(getName(format.codes));
  auto append = [&](char sign, const std::optional<Scale> &scale) {
    if (scale)
      text += formatv(" {0} {1} per {2} x {3}", sign, getName(scale->type),
                      describe(scale->blocking.rows),
                      describe(scale->blocking.columns));
  };
  append('-', format.zero);
  if (format.zero)
    text = "(" + text + ")";
  append('*', format.scale);
  append('+', format.offset);
  if (format.offset && format.outerScale)
    text = "(" + text + ")";
  append('*', format.outerScale);
  if (format.sums)
    text += formatv(" with {0} sums", getName(format.sums->type));
  return format.hasGroupIndex ? text + ", act-order" : text;
}

static StringRef getLimitName(const Throughput &throughput) {
  return throughput.memoryBound ? "memory" : "arithmetic";
}

static std::string describe(const Report::Timing &timing) {
  const Throughput &throughput = timing.throughput;
  return formatv("{0:F2} us, {1:F1} TFLOP/s, {2:F0} GB/s, {3:F0}% of the "
                 "card's {4} limit{5}",
                 1e6 * timing.seconds, 1e-12 * throughput.flopsPerSecond,
                 1e-9 * throughput.bytesPerSecond,
                 100 * throughput.shareOfLimit, getLimitName(throughput),
                 timing.coldWeights ? ""
                                    : " (weights this small may stay in L2)");
}

std::string Report::formatText() const {
  std::string text;
  auto addLine = [&](StringRef label, const auto &value) {
    text += formatv("{0,-9} {1}\n", label, value);
  };
  addLine("problem",
          formatv("M = {0}, N = {1}, K = {2}, {3} output{4}{5}{6}", m,
                  problem.getWeightRows(), problem.getWeightColumns(),
                  getName(problem.output),
                  problem.transposed ? ", transposed" : "",
                  problem.bias ? ", bias" : "",
                  problem.fastAccumulation ? ", fast accumulation" : ""));
  addLine("formats", formatv("A = {0}, B = {1}", describe(problem.a),
                             describe(problem.b)));
  addLine("schedule", schedule);
  addLine("device", device);
  if (!slowdowns.empty())
    addLine("warning", slowdowns);
  addLine("check", check.describe());
  if (timing)
    addLine("time", describe(*timing));
  return text;
}

/// JSON has no NaN and no infinity.
static json::Value toNumber(double value) {
  return std::isfinite(value) ? json::Value(value) : nullptr;
}

std::string Report::formatJson() const {
  json::Value time = nullptr;
  if (timing)
    time = json::Object{{"us", 1e6 * timing->seconds},
                        {"tflops", 1e-12 * timing->throughput.flopsPerSecond},
                        {"gbps", 1e-9 * timing->throughput.bytesPerSecond},
                        {"share_of_limit", timing->throughput.shareOfLimit},
                        {"limit", getLimitName(timing->throughput)},
                        {"cold_weights", timing->coldWeights}};
  json::Value report = json::Object{
      {"m", m},
      {"n", problem.getWeightRows()},
      {"k", problem.getWeightColumns()},
      {"transposed", problem.transposed},
      {"out_dtype", StringRef(getName(problem.output))},
      {"schedule", schedule},
      {"device", device},
      {"warning", slowdowns.empty() ? json::Value(nullptr) : slowdowns},
      {"check", json::Object{{"passed", check.passed()},
                             {"error", toNumber(check.error)},
                             {"worst_row_error", toNumber(check.worstRowError)},
                             {"worst_row", check.worstRow},
                             {"bound", check.bound},
                             {"nan_count", check.nanCount},
                             {"sampled", check.sampled},
                             {"rows", check.rows},
                             {"columns", check.columns}}},
      {"time", std::move(time)}};
  return formatv("{0:2}\n", report);
}
