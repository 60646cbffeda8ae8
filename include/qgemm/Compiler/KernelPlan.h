//===- KernelPlan.h - The kernels that serve a layer at every M -*- C++ -*-===//

#ifndef QGEMM_COMPILER_KERNELPLAN_H
#define QGEMM_COMPILER_KERNELPLAN_H

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Runtime/LayerImage.h"

namespace qgemm {

/// Sixteen cores compile so many in about two seconds.
inline constexpr size_t maxLayerKernels = 64;

struct KernelPlan {
  /// As text for `CompileOptions`. Without a GEMM there is one, which is
  /// empty.
  std::vector<std::string> schedules;
  RowRanges ranges;

  /// With masked rows, `m` is what each expert is expected to have.
  const std::string &getSchedule(int64_t m) const;
};

/// Keeps the knobs of `options.schedule`, and ignores its M.
llvm::Expected<KernelPlan> planKernels(const Source &source,
                                       const CompileOptions &options,
                                       size_t mostKernels = maxLayerKernels);

/// By the most rows that each takes: whether the kernels of `fused`, which is
/// the plan of `source`, are then slower than those of its `bare` GEMM and a
/// kernel for the epilogue.
llvm::Expected<std::map<int64_t, bool>>
findRowsApart(const Source &source, const CompileOptions &options,
              const KernelPlan &fused, const KernelPlan &bare);

} // namespace qgemm

#endif // QGEMM_COMPILER_KERNELPLAN_H
