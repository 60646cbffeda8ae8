//===- Layer.h - The kernels that serve a layer at every M ------*- C++ -*-===//

#ifndef QGEMM_TARGET_LAYER_H
#define QGEMM_TARGET_LAYER_H

#include "qgemm/Target/Compiler.h"

namespace qgemm {

inline constexpr size_t maxLayerKernels = 16;

struct LayerPlan {
  /// As text for `CompileOptions`. Without a product there is one, which is
  /// empty.
  std::vector<std::string> schedules;
  /// Ascending. Each has the most rows that it takes, and the index of its
  /// schedule.
  std::vector<std::pair<int64_t, size_t>> ranges;

  /// With masked rows, `m` is what each expert is expected to have.
  const std::string &getSchedule(int64_t m) const;
};

/// Keeps the knobs of `options.schedule`, and ignores its M.
llvm::Expected<LayerPlan> planLayer(const Problem &problem,
                                    const CompileOptions &options);

} // namespace qgemm

#endif // QGEMM_TARGET_LAYER_H
