//===- GpuLayer.h - A layer's kernels, loaded on a card ---------*- C++ -*-===//
//
// Nothing here changes which context is current.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_GPULAYER_H
#define QGEMM_RUNTIME_GPULAYER_H

#include "qgemm/Runtime/GpuKernel.h"
#include "qgemm/Runtime/LaunchSequence.h"

namespace qgemm {

/// Refuses an architecture that is unknown, or that the card cannot run.
Status checkRunsOn(std::string_view arch, const GpuProperties &card);

class GpuLayer {
public:
  static Result<GpuLayer> load(Gpu &gpu, const LayerImage &image);

  /// Launches the kernels for `expectedM`, which is M unless rows are masked,
  /// and never more. It runs in the context of `stream`.
  Status launch(const LaunchArguments &arguments, int64_t expectedM,
                cuda::Handle stream, Ordering ordering) const;

  /// The most that a launch of up to `m` rows needs.
  int64_t countWorkspaceBytes(int64_t m) const {
    return sequence.countWorkspaceBytes(m);
  }
  int64_t countZeroedBytes(int64_t m) const {
    return sequence.countZeroedBytes(m);
  }

private:
  GpuLayer(Gpu &gpu, const LayerImage &image) : gpu(&gpu), sequence(image) {}

  /// That kernel of the step, or the nearest that fits the current context.
  Result<const GpuKernel::Instance *> choose(size_t step, size_t planned) const;

  Gpu *gpu;
  LaunchSequence sequence;
  /// Those of each step.
  std::vector<std::vector<std::unique_ptr<GpuKernel>>> steps;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPULAYER_H
