//===- LayerKernels.h - Kernels as users get them ---------------*- C++ -*-===//
//
// A weight's shape is planned once for all M, and each trial takes the kernel
// that the plan has for its M.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BENCH_LAYERKERNELS_H
#define QGEMM_BENCH_LAYERKERNELS_H

#include "Suite.h"

#include "qgemm/Compiler/KernelPlan.h"

#include <map>

namespace qgemm::bench {

class LayerKernels {
public:
  struct Use {
    Trial trial;
    bool batchInvariant = false;
  };

  /// Plans and compiles, on all cores, whatever `uses` still lack.
  void compile(llvm::ArrayRef<Use> uses);
  /// Compiles it if it must. The result lasts as long as this object.
  const KernelQueue::Entry &get(const Use &use);

private:
  /// Its shape has no M. The last is its architecture.
  using Layer = std::tuple<Subject, Shape, bool, std::string>;
  struct Planned {
    Problem problem;
    CompileOptions options;
    KernelPlan plan;
    /// By schedule.
    std::map<std::string, KernelQueue::Entry> kernels;
    /// Holds the reason if there is no plan.
    KernelQueue::Entry refusal;
  };

  static Layer getLayer(const Use &use);
  void plan(llvm::ArrayRef<Use> uses);

  std::map<Layer, Planned> layers;
};

} // namespace qgemm::bench

#endif // QGEMM_BENCH_LAYERKERNELS_H
