//===- Report.cpp - What qgemm-run found ----------------------------------===//

#include "Report.h"

#include "qgemm/Support/HostMemory.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

static std::string describe(const BlockAxis &axis) {
  return axis.isWhole() ? "all" : std::to_string(axis.size);
}

static std::string describe(const Scale &scale) {
  return formatv("{0} per {1} x {2}", getName(scale.type),
                 describe(scale.blocking.rows),
                 describe(scale.blocking.columns));
}

static std::string describe(const Quantization &how) {
  std::string text(getName(how.codes));
  if (how.isStatic())
    text += " * a given scale";
  else
    text += " * " + describe(*how.scale);
  if (how.hasGlobalScale())
    text += " / a given scale";
  if (how.powerOfTwo)
    text += ", powers of two";
  if (how.layout != ScaleLayout::Plain)
    text += how.layout == ScaleLayout::Packed ? ", packed" : ", swizzled";
  else if (how.scale && how.scale->blocking.columnMajor)
    text += ", column-major";
  if (how.sums)
    text += formatv(", with {0} sums{1}", getName(*how.sums),
                    how.sumsCodes ? " of codes" : "");
  return text;
}

static std::string describe(const Format &format) {
  std::string text(getName(format.codes));
  auto append = [&](char sign, const std::optional<Scale> &scale) {
    if (scale)
      text += formatv(" {0} {1}", sign, describe(*scale));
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
  if (format.hasGroupIndex)
    text += ", act-order";
  if (format.groupCount != 0)
    text += formatv(" over {0} groups", format.groupCount);
  return text;
}

std::string qgemm::describeFormats(const Problem &problem) {
  return formatv("A = {0}, B = {1}", describe(problem.a), describe(problem.b));
}

static std::string describeSizes(const Problem &problem, int64_t m) {
  if (!problem.multiplies)
    return formatv("M = {0}, K = {1}, {2} input", m, problem.k,
                   getName(problem.a.codes));
  return formatv("M = {0}, N = {1}, K = {2}, {3} output{4}{5}{6}{7}", m,
                 problem.getWeightRows(), problem.getWeightColumns(),
                 getName(problem.output),
                 problem.transposed ? ", transposed" : "",
                 problem.bias ? ", bias" : "",
                 problem.fastAccumulation ? ", fast accumulation" : "",
                 problem.batchInvariant ? ", batch-invariant" : "");
}

/// What the kernel does, in order.
static SmallVector<StringRef> listOps(const Problem &problem) {
  SmallVector<StringRef> ops;
  if (problem.multiplies)
    ops.push_back("matmul");
  if (problem.gate != Gate::None)
    ops.push_back("silu_mul");
  if (problem.quantization)
    ops.push_back("quantize");
  return ops;
}

static StringRef getGroupingName(const Problem &problem) {
  return problem.grouping == Grouping::Masked ? "masked" : "contiguous";
}

static StringRef getLimitName(const Throughput &throughput) {
  return throughput.memoryBound ? "memory" : "arithmetic";
}

static std::string describe(const KernelReport::Timing &timing,
                            bool multiplies) {
  const Throughput &throughput = timing.throughput;
  std::string text = formatv("{0:F2} us, ", 1e6 * timing.seconds);
  if (multiplies)
    text += formatv("{0:F1} TFLOP/s, ", 1e-12 * throughput.flopsPerSecond);
  text += formatv("{0:F0} GB/s, {1:F0}% of the card's {2} limit",
                  1e-9 * throughput.bytesPerSecond,
                  100 * throughput.shareOfLimit, getLimitName(throughput));
  if (!timing.coldWeights)
    text += formatv(" ({0} this small may stay in L2)",
                    multiplies ? "weights" : "an input");
  return text;
}

static std::string formatLine(StringRef label, const std::string &value) {
  return value.empty() ? "" : formatv("{0,-9} {1}\n", label, value).str();
}

static std::string describeEffort(const Tuning &tuning) {
  std::string text =
      formatv("{0} schedules, of {1} legal", tuning.tried, tuning.legal);
  if (tuning.resumed != 0)
    text += formatv("; {0} in an earlier run", tuning.resumed);
  if (!tuning.wrong.empty())
    text += formatv("; {0} WRONG", tuning.wrong.size());
  return text;
}

static std::string formatTuning(const KernelReport &kernel) {
  if (!kernel.tuning)
    return formatLine("from", kernel.tuningFile);
  const Tuning &tuning = *kernel.tuning;
  std::string times = formatv("{0:F2} us", tuning.microseconds);
  if (std::optional<double> untuned = tuning.untunedMicroseconds)
    times += formatv(" against {0:F2} us untuned, {1:F3}x", *untuned,
                     *untuned / tuning.microseconds);
  return formatLine("untuned", tuning.untunedSchedule) +
         formatLine("tried", describeEffort(tuning)) +
         formatLine("tuned", times) + formatLine("kept in", kernel.tuningFile);
}

static std::string formatProblem(const KernelReport &kernel) {
  const Problem &problem = kernel.problem;
  std::string text = formatLine("problem", describeSizes(problem, kernel.m));
  if (problem.grouping != Grouping::None)
    text += formatLine("experts",
                       formatv("{0}, {1}, with {2} live rows", problem.experts,
                               getGroupingName(problem), kernel.live.count()));
  if (problem.multiplies)
    text += formatLine("formats", describeFormats(problem));
  if (problem.gate != Gate::None)
    text +=
        formatLine("gate", problem.gate == Gate::Silu ? "silu(g) * u"
                                                      : "round(silu(g)) * u");
  if (problem.quantization)
    text += formatLine("quantiser", describe(*problem.quantization));
  if (!problem.multiplies)
    text += formatLine("moves", formatBytes(kernel.live.countLiveBytes()));
  return text + formatLine("schedule", kernel.schedule) + formatTuning(kernel);
}

static std::string formatOutcome(const KernelReport &kernel) {
  return formatLine("warning", kernel.slowdowns) +
         formatLine("check", kernel.check.describe()) +
         formatLine("time", kernel.timing ? describe(*kernel.timing,
                                                     kernel.problem.multiplies)
                                          : "");
}

bool Report::passed() const {
  return all_of(kernels, [](const KernelReport &kernel) {
    return kernel.check.passed();
  });
}

std::string Report::formatText() const {
  std::string text = formatLine("layer", layer) + formatLine("note", note);
  if (kernels.size() == 1)
    return text + formatProblem(kernels.front()) +
           formatLine("device", device) + formatOutcome(kernels.front());
  for (auto [index, kernel] : enumerate(kernels))
    text += formatLine("kernel", formatv("{0}: {1}", index,
                                         join(listOps(kernel.problem), ", "))) +
            formatProblem(kernel) + formatOutcome(kernel) + '\n';
  std::string total = formatv("{0} kernels, {1}", kernels.size(),
                              passed() ? "all passed" : "not all passed");
  if (seconds)
    total += formatv(", {0:F2} us together", 1e6 * *seconds);
  return text + formatLine("device", device) + formatLine("total", total);
}

/// JSON has no NaN and no infinity.
static json::Value toNumber(double value) {
  return std::isfinite(value) ? json::Value(value) : nullptr;
}

static json::Value toText(const std::string &text) {
  if (text.empty())
    return nullptr;
  // A file's name may be any bytes.
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

static json::Value toValue(const std::optional<Tuning> &tuning) {
  if (!tuning)
    return nullptr;
  return json::Object{{"us", tuning->microseconds},
                      {"untuned_us", tuning->untunedMicroseconds},
                      {"untuned_schedule", tuning->untunedSchedule},
                      {"legal", tuning->legal},
                      {"tried", tuning->tried},
                      {"resumed", tuning->resumed},
                      {"wrong", tuning->wrong}};
}

static json::Object toObject(const KernelReport &kernel) {
  const Problem &problem = kernel.problem;
  const Check &check = kernel.check;
  json::Value time = nullptr;
  if (const std::optional<KernelReport::Timing> &timing = kernel.timing)
    time = json::Object{{"us", 1e6 * timing->seconds},
                        {"tflops", 1e-12 * timing->throughput.flopsPerSecond},
                        {"gbps", 1e-9 * timing->throughput.bytesPerSecond},
                        {"share_of_limit", timing->throughput.shareOfLimit},
                        {"limit", getLimitName(timing->throughput)},
                        {"cold_weights", timing->coldWeights}};
  return json::Object{
      {"ops", json::Array(listOps(problem))},
      {"m", kernel.m},
      {"n", problem.multiplies ? problem.getWeightRows()
                               : problem.getOutputColumns()},
      {"k", problem.getWeightColumns()},
      {"transposed", problem.transposed},
      {"out_dtype",
       StringRef(getName(problem.quantization ? problem.quantization->codes
                                              : problem.output))},
      {"grouping", problem.grouping == Grouping::None
                       ? json::Value(nullptr)
                       : getGroupingName(problem)},
      {"experts", problem.experts},
      {"live_rows", kernel.live.count()},
      {"bytes", kernel.live.countLiveBytes()},
      {"schedule", toText(kernel.schedule)},
      {"tuning_file", toText(kernel.tuningFile)},
      {"tuning", toValue(kernel.tuning)},
      {"warning", toText(kernel.slowdowns)},
      {"check", json::Object{{"passed", check.passed()},
                             {"error", toNumber(check.error)},
                             {"worst_row_error", toNumber(check.worstRowError)},
                             {"worst_row", check.worstRow},
                             {"bound", check.bound},
                             {"nan_count", check.nanCount},
                             {"by_element", check.byElement},
                             {"wrong_count", check.wrongCount},
                             {"stray_bytes", check.strayBytes},
                             {"sampled", check.sampled},
                             {"rows", check.rows},
                             {"columns", check.columns}}},
      {"time", std::move(time)}};
}

std::string Report::formatJson() const {
  json::Object report;
  if (kernels.size() == 1) {
    report = toObject(kernels.front());
  } else {
    json::Array entries;
    for (const KernelReport &kernel : kernels)
      entries.push_back(toObject(kernel));
    report["kernels"] = std::move(entries);
    report["check"] = json::Object{{"passed", passed()}};
    report["time"] =
        seconds ? json::Value(json::Object{{"us", 1e6 * *seconds}}) : nullptr;
  }
  report["device"] = device;
  if (!layer.empty()) {
    report["layer"] = toText(layer);
    report["note"] = toText(note);
  }
  return formatv("{0:2}\n", json::Value(std::move(report)));
}
