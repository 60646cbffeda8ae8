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

Result<GpuLayer> GpuLayer::load(Gpu &gpu, const LayerImage &image) {
  if (Status status = checkRunsOn(image.arch, gpu.getProperties());
      status.failed())
    return status.getFailure();

  GpuLayer layer(gpu, image.ranges);
  for (const KernelImage &each : image.kernels) {
    Result<std::unique_ptr<GpuKernel>> kernel = GpuKernel::load(gpu, each);
    if (kernel.failed())
      return kernel.getFailure();
    layer.kernels.push_back(std::move(*kernel));
  }
  return layer;
}

Result<const GpuKernel::Instance *> GpuLayer::choose(int64_t m) const {
  size_t planned = findKernel(ranges, m);
  size_t count = kernels.size();
  Status fits;
  // Any kernel is correct for any M. Those for more rows lose least.
  for (size_t step = 0; step < count; ++step) {
    size_t index = planned + step < count ? planned + step : count - 1 - step;
    Result<const GpuKernel::Instance *> kernel = kernels[index]->getInstance();
    if (kernel.failed())
      return kernel;
    if (fits = (*kernel)->checkFits(); !fits.failed())
      return kernel;
  }
  return fits.getFailure();
}

Status GpuLayer::launch(const LaunchArguments &arguments, int64_t expectedM,
                        cuda::Handle stream, Ordering ordering) const {
  return gpu->whileCurrent(stream, [&]() -> Status {
    Result<const GpuKernel::Instance *> kernel = choose(expectedM);
    if (kernel.failed())
      return kernel.getFailure();
    return (*kernel)->launch(arguments, stream, ordering);
  });
}

int64_t GpuLayer::countScratchBytes(int64_t m) const {
  int64_t most = 0;
  for (auto [rows, index] : ranges) {
    const KernelInfo &info = kernels[index]->getInfo();
    // A masked layer may take any of these kernels for all of its rows.
    bool isMasked = info.problem.grouping == Grouping::Masked;
    most = std::max(
        most, qgemm::countScratchBytes(info, isMasked ? m : std::min(m, rows)));
    if (rows >= m)
      break;
  }
  return most;
}
