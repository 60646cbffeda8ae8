//===- GpuLayer.h - A layer's kernels, loaded on a card ---------*- C++ -*-===//
//
// Nothing here changes which context is current.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_GPULAYER_H
#define QGEMM_RUNTIME_GPULAYER_H

#include "qgemm/Runtime/GpuKernel.h"
#include "qgemm/Runtime/LayerImage.h"

namespace qgemm {

/// Refuses an architecture that is unknown, or that the card cannot run.
Status checkRunsOn(std::string_view arch, const GpuProperties &card);

class GpuLayer {
public:
  static Result<GpuLayer> load(Gpu &gpu, const LayerImage &image);

  /// Launches the kernel for `expectedM`, which is M unless rows are masked,
  /// and never more.
  Status launch(const LaunchArguments &arguments, int64_t expectedM,
                cuda::Handle stream, Ordering ordering) const;

  /// The most that a launch of up to `m` rows needs.
  int64_t countScratchBytes(int64_t m) const;

private:
  GpuLayer(Gpu &gpu, RowRanges ranges) : gpu(&gpu), ranges(std::move(ranges)) {}

  Gpu *gpu;
  RowRanges ranges;
  std::vector<GpuKernel> kernels;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPULAYER_H
