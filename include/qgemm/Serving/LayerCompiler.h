//===- LayerCompiler.h - From a problem to all of its kernels ---*- C++ -*-===//

#ifndef QGEMM_SERVING_LAYERCOMPILER_H
#define QGEMM_SERVING_LAYERCOMPILER_H

#include "qgemm/Runtime/LayerImage.h"
#include "qgemm/Target/Layer.h"

namespace qgemm {

/// Everything that decides a layer's kernels.
struct LayerRequest {
  Problem problem;
  /// As `planLayer` takes them.
  CompileOptions options;
  /// Complete schedules, for exactly those values of M.
  std::map<int64_t, std::string> winners{};
};

/// So many different winners are kept, from the least M up. The other kernels
/// serve every other M.
inline constexpr size_t maxLayerWinners = 12;

/// `problem` as the compiler reads it back. Fails unless it is one kernel.
llvm::Expected<Problem> normalize(const Problem &problem);

/// Fails, with the reason, unless `problem` has kernels for `arch`.
llvm::Error checkSupported(const Problem &problem, llvm::StringRef arch);

llvm::Expected<LayerPlan> planLayer(const LayerRequest &request);

/// Uses every core.
llvm::Expected<LayerImage> compileLayer(const LayerRequest &request);

} // namespace qgemm

#endif // QGEMM_SERVING_LAYERCOMPILER_H
