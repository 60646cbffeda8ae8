//===- GpuLayer.cpp - A layer's kernels, loaded on a card -----------------===//

#include "qgemm/Runtime/GpuLayer.h"

#include "qgemm/Base/Architecture.h"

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

  GpuLayer layer(gpu, image);
  for (const LayerStep &step : image.steps) {
    layer.steps.emplace_back();
    for (const KernelImage &each : step.kernels) {
      Result<std::unique_ptr<GpuKernel>> kernel = GpuKernel::load(gpu, each);
      if (kernel.failed())
        return kernel.getFailure();
      layer.steps.back().push_back(std::move(*kernel));
    }
  }
  return layer;
}

Result<const GpuKernel::Instance *> GpuLayer::choose(size_t step,
                                                     size_t planned) const {
  const std::vector<std::unique_ptr<GpuKernel>> &kernels = steps[step];
  size_t count = kernels.size();
  Status fits;
  // Any kernel is correct for any M. Those for more rows lose least.
  for (size_t next = 0; next < count; ++next) {
    size_t index = planned + next < count ? planned + next : count - 1 - next;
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
  auto launchStep = [&](size_t step, size_t planned, const LaunchArguments &own,
                        Ordering order) -> Status {
    Result<const GpuKernel::Instance *> kernel = choose(step, planned);
    if (kernel.failed())
      return kernel.getFailure();
    return (*kernel)->launch(own, stream, order);
  };
  return gpu->whileCurrent(stream, [&] {
    return sequence.run(arguments, expectedM, ordering, launchStep);
  });
}
