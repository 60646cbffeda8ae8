//===- QuantizerStudy.cpp - Masked quantisers against their bytes ---------===//

#include "Csv.h"
#include "Sequence.h"
#include "Studies.h"

#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/MapVector.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

static constexpr int64_t experts = 6;
static constexpr std::array<int64_t, 4> capacities{6144, 12288, 24576, 49152};
static constexpr std::array<int64_t, 3> widths{2048, 4096, 7168};
static constexpr int64_t mostLiveRows = 4095;

// Fitted to cold reads of 4 to 256 MiB on an H100.
static constexpr double fixedMicroseconds = 1.6;
static constexpr double bytesPerMicrosecond = 3155e3;

namespace {
struct Form {
  StringRef name;
  /// Each reads what the one before wrote.
  SmallVector<StringRef, 2> schemes;
  QuantizerVariant quantizer = {};
};

class QuantizerStudy {
public:
  QuantizerStudy(Device &device, ArrayRef<Form> forms,
                 const KernelQueue &kernels)
      : device(device), forms(forms), kernels(kernels) {}

  Expected<std::string> run();

private:
  /// `nextKernel` is the first of this width.
  Error timeShape(int64_t width, int64_t capacity, size_t nextKernel);
  Expected<SequenceTime> timeForm(ArrayRef<Problem> problems,
                                  const Operands &input,
                                  ArrayRef<int64_t> counts, size_t firstKernel);

  Device &device;
  ArrayRef<Form> forms;
  const KernelQueue &kernels;
  Table table;
  /// By form, for each shape: its time, and that over its limit.
  MapVector<StringRef, std::vector<double>> times;
  MapVector<StringRef, std::vector<double>> ratios;
};
} // namespace

static constexpr StringLiteral fusedForm = "silu-mul-nvfp4";
static constexpr StringLiteral unfusedForm = "silu-mul then quant-nvfp4";

static std::vector<Form> listForms() {
  Blocking transposed = perGroup(128);
  transposed.columnMajor = true;
  return {{"quant-fp8", {"quant-fp8"}},
          {"quant-fp8 column-major", {"quant-fp8"}, {.blocking = transposed}},
          {"quant-fp8 packed", {"quant-fp8"}, {.layout = ScaleLayout::Packed}},
          {"quant-fp8 block", {"quant-fp8"}, {.blocking = perBlock}},
          {"quant-fp8 token", {"quant-fp8"}, {.blocking = perRow}},
          {"quant-fp8 static", {"quant-fp8"}, {.isStatic = true}},
          {"quant-int8", {"quant-int8"}},
          {"quant-int8 row-sums", {"quant-int8"}, {.sums = ElementType::F32}},
          {"quant-int8 static", {"quant-int8"}, {.isStatic = true}},
          {"quant-nvfp4", {"quant-nvfp4"}},
          {"quant-nvfp4 row-major",
           {"quant-nvfp4"},
           {.layout = ScaleLayout::Plain}},
          {"silu-mul", {"silu-mul"}},
          {"silu-mul-fp8", {"silu-mul-fp8"}},
          {fusedForm, {"silu-mul-nvfp4"}},
          {unfusedForm, {"silu-mul", "quant-nvfp4"}}};
}

static std::vector<Problem> getProblems(const Form &form, int64_t width) {
  std::vector<Problem> problems;
  for (StringRef scheme : form.schemes) {
    problems.push_back(
        findScheme(scheme)->getProblem(width, width,
                                       {.grouping = Grouping::Masked,
                                        .experts = experts,
                                        .quantizer = form.quantizer}));
    width = problems.back().getOutputColumns();
  }
  return problems;
}

/// The same at every capacity, so that any effect of dead rows shows.
static std::vector<int64_t> drawMask(int64_t width) {
  std::vector<int64_t> counts(experts);
  for (auto [expert, count] : enumerate(counts))
    count = 1 + static_cast<int64_t>(scramble(width + expert) % mostLiveRows);
  return counts;
}

Expected<SequenceTime> QuantizerStudy::timeForm(ArrayRef<Problem> problems,
                                                const Operands &input,
                                                ArrayRef<int64_t> counts,
                                                size_t firstKernel) {
  std::vector<Stage> stages;
  for (const Problem &problem : problems) {
    Expected<Operands> operands = makeBareOperands(problem, input.m, counts);
    if (!operands)
      return operands.takeError();
    stages.push_back(
        {kernels.get(firstKernel + stages.size()), std::move(*operands)});
  }
  stages.front().operands[Operand::A] = input[Operand::A];
  return timeSequence(device, stages);
}

Error QuantizerStudy::timeShape(int64_t width, int64_t capacity,
                                size_t nextKernel) {
  std::vector<int64_t> counts = drawMask(width);
  Expected<Operands> input = makeRandomOperands(
      getProblems(forms.front(), width).front(), capacity, 0, counts);
  if (!input)
    return input.takeError();
  for (const Form &form : forms) {
    auto getLine = [&]() -> Expected<std::string> {
      Expected<SequenceTime> time =
          timeForm(getProblems(form, width), *input, counts, nextKernel);
      if (!time)
        return time.takeError();
      double limit =
          fixedMicroseconds * static_cast<double>(form.schemes.size()) +
          static_cast<double>(time->liveBytes) / bytesPerMicrosecond;
      times[form.name].push_back(time->microseconds);
      ratios[form.name].push_back(time->microseconds / limit);
      return formatv("{0},{1},{2},{3},{4:F2},{5:F2},{6:F3}\n", form.name,
                     capacity, width, sum_of(counts), time->microseconds, limit,
                     ratios[form.name].back())
          .str();
    };
    if (Error error = table.add(getLine(), formatv("{0}, M = {1}, K = {2}: ",
                                                   form.name, capacity, width)))
      return error;
    if (device.getGpu()->isLost())
      return table.finish().takeError();
    nextKernel += form.schemes.size();
  }
  return Error::success();
}

Expected<std::string> QuantizerStudy::run() {
  if (Error error =
          table.add("form,capacity,k,live_rows,us,limit_us,over_limit\n"))
    return error;
  size_t kernelsPerWidth = sum_of(
      map_range(forms, [](const Form &form) { return form.schemes.size(); }));
  for (auto [index, width] : enumerate(widths))
    for (int64_t capacity : capacities)
      if (Error error = timeShape(width, capacity, index * kernelsPerWidth))
        return error;

  for (const auto &[name, values] : ratios)
    errs() << formatv("{0,-26} {1:F2}x to {2:F2}x the time to move its bytes\n",
                      name, *min_element(values), *max_element(values));
  Expected<std::string> text = table.finish();
  if (!text)
    return text;
  std::vector<double> gains;
  for (auto [pair, fused] : zip_equal(times[unfusedForm], times[fusedForm]))
    gains.push_back(pair / fused);
  errs() << formatv("fused NVFP4 is {0:F2}x to {1:F2}x as fast as the pair\n",
                    *min_element(gains), *max_element(gains));
  return text;
}

Expected<std::string> bench::studyQuantizers() {
  std::vector<Form> forms = listForms();
  std::vector<KernelQueue::Job> jobs;
  for (int64_t width : widths)
    for (const Form &form : forms)
      for (const Problem &problem : getProblems(form, width))
        jobs.push_back(
            {problem,
             {.expectedM = sum_of(drawMask(width)) / experts, .schedule = {}}});
  KernelQueue kernels(jobs);
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return device.takeError();
  kernels.waitForAll();
  return QuantizerStudy(**device, forms, kernels).run();
}
