//===- EndingStudy.cpp - What a fused ending saves ------------------------===//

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

namespace {
/// The gate and up projections of a model, as one weight.
struct Layer {
  StringRef name;
  int64_t n;
  int64_t k;
  int64_t experts;
  /// For each expert: decoding, then prefill.
  SmallVector<int64_t> rowCounts;
};

enum Part : uint8_t { Fused, Product, Rest, PartCount };
using Parts = std::array<Problem, PartCount>;
} // namespace

static Parts getParts(const Layer &layer) {
  Variant variant{.moeLayout =
                      layer.experts > 1 ? MoeLayout::Masked : MoeLayout::None,
                  .experts = layer.experts};
  auto multiply = [&](Ending ending) {
    Variant ended = variant;
    ended.ending = ending;
    Problem problem =
        findScheme("fp8-block")->getProblem(layer.n, layer.k, ended);
    problem.constantWeights = true;
    return problem;
  };
  return {multiply(Ending::GateToFp8), multiply(Ending::None),
          findScheme("silu-mul-fp8")->getProblem(layer.n, layer.n, variant)};
}

/// `drawn` has the layer's operands, or those at another M.
static Expected<std::string> timeLayer(Device &device, const Layer &layer,
                                       int64_t m,
                                       std::optional<Operands> &drawn,
                                       const KernelQueue &kernels,
                                       size_t firstKernel) {
  Parts parts = getParts(layer);
  std::vector<int64_t> counts(layer.experts > 1 ? layer.experts : 0, m);
  Expected<Operands> product =
      drawn ? redrawActivations(*drawn, m, 0, counts)
            : makeRandomOperands(parts[Product], m, 0, counts);
  if (!product)
    return product.takeError();
  drawn = *product;
  Expected<Operands> rest = makeBareOperands(parts[Rest], m, counts);
  if (!rest)
    return rest.takeError();
  std::array stages{Stage{kernels.get(firstKernel + Fused), *product},
                    Stage{kernels.get(firstKernel + Product), *product},
                    Stage{kernels.get(firstKernel + Rest), *rest}};
  if (Error error = stages[Fused].operands.setKernel(parts[Fused]))
    return error;

  std::vector<double> times;
  for (ArrayRef<Stage> sequence :
       {ArrayRef(stages[Product]), ArrayRef(stages).drop_front(Product),
        ArrayRef(stages[Fused])}) {
    Expected<SequenceTime> time = timeSequence(device, sequence);
    if (!time)
      return time.takeError();
    times.push_back(time->microseconds);
  }
  return formatv("{0},{1},{2},{3},{4},{5:F2},{6:F2},{7:F2},{8:F3}\n",
                 layer.name, m, layer.n, layer.k, layer.experts, times[0],
                 times[1], times[2], times[1] / times[2]);
}

Expected<std::string> bench::studyEndings() {
  const std::array layers{
      Layer{"DeepSeek-V3 shared expert", 4096, 7168, 1, {16, 128, 4096}},
      Layer{"Llama-3.1-8B", 28672, 4096, 1, {16, 128, 4096}},
      Layer{"DeepSeek-V3 experts", 4096, 7168, 8, {32, 256, 1024}},
      Layer{"Qwen3-30B-A3B experts", 1536, 2048, 32, {32, 256, 1024}}};
  std::vector<KernelQueue::Job> jobs;
  CompileOptions options = aimAtCard();
  for (const Layer &layer : layers) {
    for (int64_t m : layer.rowCounts) {
      options.expectedM = m;
      for (const Problem &problem : getParts(layer))
        jobs.push_back({problem, options});
    }
  }
  KernelQueue kernels(jobs);
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return device.takeError();
  kernels.waitForAll();

  Table table;
  if (Error error =
          table.add("layer,m,n,k,groups,product_us,pair_us,fused_us,speedup\n"))
    return error;
  size_t firstKernel = 0;
  for (const Layer &layer : layers) {
    std::optional<Operands> drawn;
    for (int64_t m : layer.rowCounts) {
      if (Error error = table.add(
              timeLayer(**device, layer, m, drawn, kernels, firstKernel),
              formatv("{0}, M = {1}: ", layer.name, m)))
        return error;
      if ((*device)->getGpu()->isLost())
        return table.finish();
      firstKernel += PartCount;
    }
  }
  return table.finish();
}
