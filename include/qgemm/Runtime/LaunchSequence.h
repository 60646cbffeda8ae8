//===- LaunchSequence.h - A layer's steps and their buffers -----*- C++ -*-===//

#ifndef QGEMM_RUNTIME_LAUNCHSEQUENCE_H
#define QGEMM_RUNTIME_LAUNCHSEQUENCE_H

#include "qgemm/Runtime/Launch.h"
#include "qgemm/Runtime/LayerImage.h"

#include <functional>

namespace qgemm {

/// Gives each step of a layer its arguments. A workspace is the kernels'
/// scratch space, and then the temporaries. Layers share workspaces, so that
/// begins with the counters of scratch space even where no kernel has any.
class LaunchSequence {
public:
  /// `image` may have no kernels, if another device brings its own.
  explicit LaunchSequence(const LayerImage &image);

  /// The most that a launch of up to `m` rows needs.
  int64_t countWorkspaceBytes(int64_t m) const;
  /// Those of them that must be zero: the counters, if a kernel has any.
  int64_t countZeroedBytes(int64_t m) const {
    return countScratchBytes(m) == 0 ? 0 : scratchCounterBytes;
  }

  /// `kernel` is the index of the step's that was planned.
  using Launcher = std::function<Status(size_t step, size_t kernel,
                                        const LaunchArguments &, Ordering)>;
  /// `arguments` has the layer's operands, and the workspace as its scratch
  /// space. No step is launched unless they suit all.
  Status run(const LaunchArguments &arguments, int64_t expectedM,
             Ordering ordering, const Launcher &launch) const;

private:
  struct Step {
    std::vector<std::pair<Operand, Operand>> bindings;
    RowRanges ranges;
    int rowsPerToken;
    std::vector<KernelInfo> kernels;
  };
  struct Temporary {
    int64_t countBytes(int64_t m) const;

    Buffer buffer;
    /// Above this M, no step has it.
    int64_t mostRows = 0;
  };

  int64_t countScratchBytes(int64_t tokens) const;
  int64_t locateTemporaries(int64_t m) const;
  Status addTemporaries(LaunchArguments &arguments) const;

  Signature signature;
  std::vector<Step> steps;
  std::vector<Temporary> temporaries;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_LAUNCHSEQUENCE_H
