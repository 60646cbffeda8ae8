//===- GpuKernel.h - A compiled kernel, loaded on a card --------*- C++ -*-===//

#ifndef QGEMM_RUNTIME_GPUKERNEL_H
#define QGEMM_RUNTIME_GPUKERNEL_H

#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Runtime/Launch.h"

#include <string>

namespace qgemm {

class GpuKernel {
public:
  /// `image` is a cubin, or PTX for the driver to compile. Any thread may load.
  static Result<GpuKernel> load(Gpu &gpu, KernelInfo info,
                                const std::string &image);

  /// Queues the kernel on `stream`. Never compiles, allocates on the card or
  /// waits.
  Status launch(const LaunchArguments &arguments, cuda::Handle stream,
                Ordering ordering) const;

  /// What the driver said while it compiled PTX. Empty for a cubin.
  const std::string &getLog() const { return log; }

private:
  explicit GpuKernel(KernelInfo info) : info(std::move(info)) {}
  Status loadModule(Gpu &gpu, const std::string &image);
  Status configure(const GpuProperties &card);

  KernelInfo info;
  std::string log;
  Gpu::Owned module;
  cuda::Handle function = nullptr;
  int residentClusters = 0;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPUKERNEL_H
