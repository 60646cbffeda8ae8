//===- GpuLayer.h - A layer's kernels, loaded on a card ---------*- C++ -*-===//
//
// Nothing here changes which context is current.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_GPULAYER_H
#define QGEMM_RUNTIME_GPULAYER_H

#include "qgemm/Runtime/GpuKernel.h"

namespace qgemm {

/// Refuses an architecture that is unknown, or that the card cannot run.
Status checkRunsOn(std::string_view arch, const GpuProperties &card);

class GpuLayer {
public:
  static Result<GpuLayer> load(Gpu &gpu, const LayerImage &image);

  /// Launches the kernel for `expectedM`, which is M unless rows are masked,
  /// and never more. It runs in the context of `stream`.
  Status launch(const LaunchArguments &arguments, int64_t expectedM,
                cuda::Handle stream, Ordering ordering) const;

  /// The most that a launch of up to `m` rows needs.
  int64_t countScratchBytes(int64_t m) const;

private:
  GpuLayer(Gpu &gpu, RowRanges ranges) : gpu(&gpu), ranges(std::move(ranges)) {}

  /// The kernel for `m` rows, or the nearest that fits the current context.
  Result<const GpuKernel::Instance *> choose(int64_t m) const;

  Gpu *gpu;
  RowRanges ranges;
  std::vector<std::unique_ptr<GpuKernel>> kernels;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPULAYER_H
