//===- Layer.h - The kernels that serve a layer at every M ------*- C++ -*-===//

#ifndef QGEMM_TARGET_LAYER_H
#define QGEMM_TARGET_LAYER_H

#include "qgemm/Runtime/LayerImage.h"
#include "qgemm/Target/Compiler.h"

namespace qgemm {

inline constexpr size_t maxLayerKernels = 16;

struct LayerPlan {
  /// As text for `CompileOptions`. Without a product there is one, which is
  /// empty.
  std::vector<std::string> schedules;
  RowRanges ranges;

  /// With masked rows, `m` is what each expert is expected to have.
  const std::string &getSchedule(int64_t m) const;
};

/// Keeps the knobs of `options.schedule`, and ignores its M.
llvm::Expected<LayerPlan> planLayer(const Problem &problem,
                                    const CompileOptions &options,
                                    size_t mostKernels = maxLayerKernels);

} // namespace qgemm

#endif // QGEMM_TARGET_LAYER_H
