//===- QuantizerStudy.cpp - Masked quantisers against their bytes ---------===//

#include "Csv.h"
#include "Sequence.h"
#include "Studies.h"
#include "qgemm/Harness/GpuDevice.h"

#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

static constexpr int64_t experts = 6;
static constexpr int64_t capacity = 6144;
static constexpr std::array<int64_t, 3> widths{2048, 4096, 7168};
static constexpr int64_t mostLiveRows = 4095;

// Fitted to cold reads of 4 to 256 MiB on an H100.
static constexpr double fixedMicroseconds = 1.6;
static constexpr double bytesPerMicrosecond = 3155e3;

namespace {
struct Form {
  StringRef scheme;
  StringRef change = {};
  QuantizerVariant quantizer = {};

  std::string getName() const {
    return (scheme + (change.empty() ? "" : " ") + change).str();
  }
  Problem getProblem(int64_t width) const {
    return findScheme(scheme)->getProblem(width, width,
                                          {.moeLayout = MoeLayout::Masked,
                                           .experts = experts,
                                           .quantizer = quantizer});
  }
};
} // namespace

static std::vector<Form> listForms() {
  Blocking transposed = perGroup(128);
  transposed.columnMajor = true;
  return {{"quant-fp8"},
          {"quant-fp8", "column-major", {.blocking = transposed}},
          {"quant-fp8", "packed", {.layout = ScaleLayout::Packed}},
          {"quant-fp8", "block", {.blocking = perBlock}},
          {"quant-fp8", "token", {.blocking = perRow}},
          {"quant-fp8", "static", {.isStatic = true}},
          {"quant-int8"},
          {"quant-int8", "row-sums", {.sums = ElementType::F32}},
          {"quant-int8", "static", {.isStatic = true}},
          {"quant-nvfp4"},
          {"quant-nvfp4", "row-major", {.layout = ScaleLayout::Plain}},
          {"silu-mul"},
          {"silu-mul-fp8"},
          {"silu-mul-nvfp4"}};
}

static std::vector<int64_t> drawMask(int64_t width) {
  std::vector<int64_t> counts(experts);
  for (auto [expert, count] : enumerate(counts))
    count = 1 + static_cast<int64_t>(scramble(width + expert) % mostLiveRows);
  return counts;
}

static Expected<std::string> timeForm(Device &device, const Form &form,
                                      const KernelQueue::Entry &kernel,
                                      const Operands &input) {
  int64_t width = input.signature.columns;
  std::vector<int64_t> counts = drawMask(width);
  Expected<Operands> operands =
      makeBareOperands(form.getProblem(width), capacity, counts);
  if (!operands)
    return operands.takeError();
  (*operands)[Operand::A] = input[Operand::A];
  Expected<SequenceTime> time =
      timeSequence(device, Stage{kernel, std::move(*operands)});
  if (!time)
    return time.takeError();
  double limit = fixedMicroseconds +
                 static_cast<double>(time->liveBytes) / bytesPerMicrosecond;
  return formatv("{0},{1},{2},{3:F2},{4:F2},{5:F3}\n", form.getName(), width,
                 sum_of(counts), time->microseconds, limit,
                 time->microseconds / limit)
      .str();
}

Expected<std::string> bench::studyQuantizers() {
  std::vector<Form> forms = listForms();
  std::vector<KernelQueue::Job> jobs;
  for (int64_t width : widths)
    for (const Form &form : forms)
      jobs.push_back({form.getProblem(width), aimAtCard()});
  KernelQueue kernels(jobs);
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return device.takeError();
  kernels.waitForAll();

  Table table;
  if (Error error = table.add("form,k,live_rows,us,limit_us,over_limit\n"))
    return error;
  size_t next = 0;
  for (int64_t width : widths) {
    Expected<Operands> input = makeRandomOperands(
        forms.front().getProblem(width), capacity, 0, drawMask(width));
    if (!input)
      return input.takeError();
    for (const Form &form : forms) {
      if (Error error =
              table.add(timeForm(**device, form, kernels.get(next++), *input),
                        formatv("{0}, K = {1}: ", form.getName(), width)))
        return error;
      if ((*device)->getGpu()->isLost())
        return table.finish();
    }
  }
  return table.finish();
}
