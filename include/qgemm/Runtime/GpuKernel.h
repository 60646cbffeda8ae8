//===- GpuKernel.h - A compiled kernel, loaded on a card --------*- C++ -*-===//

#ifndef QGEMM_RUNTIME_GPUKERNEL_H
#define QGEMM_RUNTIME_GPUKERNEL_H

#include "qgemm/Runtime/GpuLibrary.h"
#include "qgemm/Runtime/Launch.h"

#include <atomic>
#include <map>

namespace qgemm {

class GpuKernel {
public:
  /// The kernel in one context, which may have only some of the card's SMs.
  class Instance {
  public:
    /// Refuses unless those have room for one of its clusters.
    Status checkFits() const;

    /// Queues the kernel, which fits, on `stream`. Never compiles, allocates on
    /// the card or waits.
    Status launch(const LaunchArguments &arguments, cuda::Handle stream,
                  Ordering ordering) const;

  private:
    friend class GpuKernel;

    /// One of the library's entry points.
    struct Entry {
      Status configure(int multiprocessors);
      /// The shared memory that leaves an SM room for one such block.
      int getUnsharedBytes() const;
      /// Whether that many blocks should take so much.
      bool shouldSpread(int blocks, bool isBridge) const;
      Status launch(const LaunchArguments &arguments, cuda::Handle stream,
                    Ordering ordering) const;

      const GpuProperties *card;
      const KernelInfo *info;
      cuda::Handle function;
      int residentClusters = 0;
      /// Those that a kernel with a band and no cluster could be launched in.
      ResidentClusters residentBands{};
    };

    /// In the order of their launches.
    std::vector<Entry> entries;
  };

  /// Any thread may load.
  static Result<std::unique_ptr<GpuKernel>> load(Gpu &gpu,
                                                 const KernelImage &image);

  /// That of the current context, which is on the kernel's card.
  Result<const Instance *> getInstance() const;

  const KernelInfo &getInfo() const { return info; }
  std::string getLog() const { return library->getLog(); }

private:
  GpuKernel(const GpuProperties &card, KernelInfo info)
      : card(card), info(std::move(info)) {}

  Result<Instance> instantiate() const;

  const GpuProperties &card;
  KernelInfo info;
  std::unique_ptr<GpuLibrary> library;
  /// By a context's ID, since a new context may reuse a dead one's handle.
  mutable std::map<uint64_t, Instance> instances;
  mutable std::mutex mutex;
  /// The last that was asked for, which needs no lock.
  mutable std::atomic<const std::pair<const uint64_t, Instance> *> last{};
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPUKERNEL_H
