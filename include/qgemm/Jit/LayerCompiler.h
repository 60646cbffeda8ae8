//===- LayerCompiler.h - A function's kernels for every M -------*- C++ -*-===//

#ifndef QGEMM_JIT_LAYERCOMPILER_H
#define QGEMM_JIT_LAYERCOMPILER_H

#include "qgemm/Compiler/KernelPlan.h"
#include "qgemm/Compiler/Program.h"

namespace qgemm {

/// Complete schedules, for exactly those values of M.
using Winners = std::map<int64_t, std::string>;

/// Everything that decides a layer's kernels.
struct LayerRequest {
  Source source;
  /// As `planKernels` takes them.
  CompileOptions options;
  /// By the index of a step of `splitProgram`.
  std::map<size_t, Winners> winners{};
};

/// So many different winners are kept, from the least M up. The other kernels
/// serve every other M.
inline constexpr size_t maxLayerWinners = 12;

/// Fails unless `source` can be a layer.
llvm::Expected<Program> readLayer(const Source &source);

/// Fails, with the reason, unless `source` has kernels for `arch`.
llvm::Error checkSupported(const Source &source, llvm::StringRef arch);

struct LayerPlan {
  struct Step {
    Source source;
    std::vector<std::string> schedules;
  };

  /// All but its kernels.
  LayerImage image;
  /// What those are compiled from.
  std::vector<Step> steps;
};

llvm::Expected<LayerPlan> planLayer(const LayerRequest &request);

/// Uses every core.
llvm::Expected<LayerImage> compileLayer(const LayerRequest &request);

} // namespace qgemm

#endif // QGEMM_JIT_LAYERCOMPILER_H
