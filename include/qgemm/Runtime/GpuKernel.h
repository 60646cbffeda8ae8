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

  const KernelInfo &getInfo() const { return entries.back().info; }
  /// What the driver said while it compiled PTX. Empty for a cubin.
  const std::string &getLog() const { return log; }

private:
  /// One of the module's entry points.
  struct Entry {
    Status configure(cuda::Handle module, const GpuProperties &card);
    Status launch(const LaunchArguments &arguments, cuda::Handle stream,
                  Ordering ordering) const;

    KernelInfo info;
    cuda::Handle function = nullptr;
    int residentClusters = 0;
  };

  GpuKernel() = default;

  Status loadModule(Gpu &gpu, const std::string &image);

  std::string log;
  Gpu::Owned module;
  /// In the order of their launches.
  std::vector<Entry> entries;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPUKERNEL_H
