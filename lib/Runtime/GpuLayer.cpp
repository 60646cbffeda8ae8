//===- GpuLayer.cpp - A layer's kernels, loaded on a card -----------------===//

#include "qgemm/Runtime/GpuLayer.h"

#include "qgemm/Runtime/Architecture.h"

using namespace qgemm;

Status qgemm::checkRunsOn(std::string_view arch, const GpuProperties &card) {
  Result<const Architecture *> architecture = findArchitecture(arch);
  if (architecture.failed())
    return architecture.getFailure();
  if ((*architecture)->runsOn(card.capability))
    return {};
  return refuse("the kernels are for " + std::string(arch) + ", but the " +
                card.name + " has compute capability " +
                std::to_string(card.capability / 10) + "." +
                std::to_string(card.capability % 10));
}

static const std::string &chooseCode(const KernelImage &kernel,
                                     int capability) {
  bool runs = !kernel.cubin.empty() && runsCubin(kernel.capability, capability);
  // With no choice, the driver says what is wrong with the cubin.
  return runs || kernel.ptx.empty() ? kernel.cubin : kernel.ptx;
}

Result<GpuLayer> GpuLayer::load(Gpu &gpu, const LayerImage &image) {
  const GpuProperties &card = gpu.getProperties();
  if (Status status = checkRunsOn(image.arch, card); status.failed())
    return status.getFailure();

  GpuLayer layer(gpu, image.ranges);
  Status status = gpu.whileCurrent([&]() -> Status {
    for (const KernelImage &each : image.kernels) {
      Result<GpuKernel> kernel =
          GpuKernel::load(gpu, each.info, chooseCode(each, card.capability));
      if (kernel.failed())
        return kernel.getFailure();
      layer.kernels.push_back(std::move(*kernel));
    }
    return {};
  });
  if (status.failed())
    return status.getFailure();
  return layer;
}

Status GpuLayer::launch(const LaunchArguments &arguments, int64_t expectedM,
                        cuda::Handle stream, Ordering ordering) const {
  const GpuKernel &kernel = kernels[findKernel(ranges, expectedM)];
  return gpu->whileCurrent(
      [&] { return kernel.launch(arguments, stream, ordering); });
}

int64_t GpuLayer::countScratchBytes(int64_t m) const {
  int64_t most = 0;
  for (auto [rows, index] : ranges) {
    const KernelInfo &info = kernels[index].getInfo();
    // A masked layer may take any of these kernels for all of its rows.
    bool isMasked = info.problem.grouping == Grouping::Masked;
    most = std::max(
        most, qgemm::countScratchBytes(info, isMasked ? m : std::min(m, rows)));
    if (rows >= m)
      break;
  }
  return most;
}
