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
  if (how.hasZero)
    text = "(" + text + " - i32 per row)";
  if (how.takesLargest)
    text += " * the largest given scale";
  else if (how.isStatic())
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

std::string qgemm::describeFormats(const GemmSpec &gemm) {
  return formatv("A = {0}, B = {1}", describe(gemm.a), describe(gemm.b));
}

static std::string describeSizes(const KernelSummary &kernel, int64_t m) {
  if (kernel.signature.routes())
    return formatv("M = {0}, top {1} of {2} experts", m, kernel.signature.topK,
                   kernel.signature.experts);
  if (!kernel.getGemm())
    return formatv("M = {0}, K = {1}, {2} input", m, kernel.signature.columns,
                   getName(kernel.signature.buffers.front().type));
  const GemmSpec &gemm = *kernel.getGemm();
  return formatv("M = {0}, N = {1}, K = {2}, {3} output{4}{5}{6}{7}", m,
                 gemm.getWeightRows(), gemm.getWeightColumns(),
                 getName(gemm.output), gemm.transposed ? ", transposed" : "",
                 gemm.bias ? ", bias" : "",
                 gemm.fastAccumulation ? ", fast accumulation" : "",
                 gemm.batchInvariant ? ", batch-invariant" : "");
}

/// What the kernel does, in order.
static SmallVector<StringRef> listOps(const KernelSummary &kernel) {
  return SmallVector<StringRef>(make_filter_range(
      kernel.ops, [](StringRef op) { return !op.starts_with(" "); }));
}

/// The ops of its maps, in order.
static std::string describeEpilogue(const KernelSummary &kernel) {
  SmallVector<StringRef> ops;
  for (StringRef op : kernel.ops)
    if (op == "split" || op == "reduce" ||
        (op.consume_front(" ") && op != "constant" && op != "yield"))
      ops.push_back(op);
  return join(ops, ", ");
}

static StringRef getLayoutName(const Signature &signature) {
  constexpr std::array names{"", "contiguous", "masked", "ragged"};
  return names[static_cast<size_t>(signature.moeLayout)];
}

static StringRef getLimitName(const Throughput &throughput) {
  return throughput.memoryBound ? "memory" : "arithmetic";
}

static std::string describe(const KernelReport::Timing &timing, bool hasGemm) {
  const Throughput &throughput = timing.throughput;
  std::string text = formatv("{0:F2} us, ", 1e6 * timing.seconds);
  if (hasGemm)
    text += formatv("{0:F1} TFLOP/s, ", 1e-12 * throughput.flopsPerSecond);
  text += formatv("{0:F0} GB/s, {1:F0}% of the card's {2} limit",
                  1e-9 * throughput.bytesPerSecond,
                  100 * throughput.shareOfLimit, getLimitName(throughput));
  if (!timing.coldWeights)
    text += formatv(" ({0} this small may stay in L2)",
                    hasGemm ? "weights" : "an input");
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
  const KernelSummary &summary = kernel.summary;
  const Signature &signature = summary.signature;
  std::string text = formatLine("problem", describeSizes(summary, kernel.m));
  if (signature.moeLayout != MoeLayout::None)
    text += formatLine(
        "experts", formatv("{0}, {1}, with {2} live rows", signature.experts,
                           getLayoutName(signature), kernel.live.count()));
  if (summary.getGemm())
    text += formatLine("formats", describeFormats(*summary.getGemm()));
  if (all_of(listOps(summary), [](StringRef op) {
        return op != "map" && op != "split" && op != "reduce";
      })) {
    if (is_contained(summary.ops, "silu_mul"))
      text += formatLine("gate", is_contained(summary.ops, " round")
                                     ? "round(silu(g)) * u"
                                     : "silu(g) * u");
  } else {
    text += formatLine("epilogue", describeEpilogue(summary));
  }
  if (summary.quantization)
    text += formatLine("quantiser", describe(*summary.quantization));
  if (!summary.getGemm())
    text += formatLine("moves", formatBytes(kernel.live.countLiveBytes()));
  return text + formatLine("schedule", kernel.schedule) + formatTuning(kernel);
}

static std::string formatOutcome(const KernelReport &kernel) {
  return formatLine("warning", kernel.slowdowns) +
         formatLine("check", kernel.check.describe()) +
         formatLine("time", kernel.timing ? describe(*kernel.timing,
                                                     kernel.summary.getGemm())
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
                                         join(listOps(kernel.summary), ", "))) +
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
  const KernelSummary &summary = kernel.summary;
  const Signature &signature = summary.signature;
  const GemmSpec *gemm = summary.getGemm();
  TensorShape result(signature[Operand::Out]);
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
      {"ops", json::Array(listOps(summary))},
      {"m", kernel.m},
      {"n", gemm ? gemm->getWeightRows() : result.sides.back()},
      {"k", gemm ? gemm->getWeightColumns() : signature.columns},
      {"transposed", gemm && gemm->transposed},
      {"out_dtype", StringRef(getName(result.type))},
      {"grouping", signature.moeLayout == MoeLayout::None
                       ? json::Value(nullptr)
                       : getLayoutName(signature)},
      {"experts", signature.experts},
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
