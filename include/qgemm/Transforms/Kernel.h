//===- Kernel.h - What a kernel's attributes say ----------------*- C++ -*-===//

#ifndef QGEMM_TRANSFORMS_KERNEL_H
#define QGEMM_TRANSFORMS_KERNEL_H

#include "qgemm/Schedule/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace qgemm {

/// The fields of a `#qthread.launch`, which describes them.
struct LaunchShape {
  int threads = hardware::warpgroupThreads;
  int sharedBytes = 0;
  int clusterSize = 1;
  int occupancy = 1;
  int workRows = 1;
  int workColumns = 1;
  bool persistent = true;
  int splits = 1;
  int scratchBytes = 0;
  bool overlaps = true;
  bool halves = false;
  int band = 1;

  /// The defaults above, if `kernel` has no such attribute.
  static LaunchShape get(mlir::func::FuncOp kernel);
  void attachTo(mlir::func::FuncOp kernel) const;
};

/// What `function` is compiled for: its `qgemm.arch`, or the default.
const Architecture &getArchitecture(mlir::func::FuncOp function);

/// The target that a pass's options name for `function`. Empty or zero ones
/// leave it to the function.
mlir::FailureOr<Target> chooseTarget(mlir::func::FuncOp function,
                                     llvm::StringRef arch, int capability,
                                     int multiprocessors);

/// Gives a kernel with constant matrices its `qtile.guard`. The builder is in
/// the entry block.
void guardConstants(mlir::ImplicitLocOpBuilder &builder);

/// Waits for the previous kernel and lets the next one start, where launches
/// overlap.
void joinGrid(mlir::ImplicitLocOpBuilder &builder,
              const Architecture &architecture);

/// The schedule that the remaining passes apply to `kernel`.
Schedule getSchedule(mlir::func::FuncOp kernel);

/// Whether `loop` sums like fragments from zero, over steps from zero to a
/// constant.
bool isSumFromZero(mlir::scf::ForOp loop);

/// Asks that each run of `steps` trips be summed alone, and those sums in
/// order.
void setChunkSteps(mlir::scf::ForOp loop, int steps);
/// Removes that request, for the pass that meets it.
std::optional<int64_t> takeChunkSteps(mlir::scf::ForOp loop);

/// Every `Op` under `root`, in program order, so that they can be rewritten.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> ops;
  root->walk<mlir::WalkOrder::PreOrder>([&](Op op) { ops.push_back(op); });
  return ops;
}

} // namespace qgemm

#endif // QGEMM_TRANSFORMS_KERNEL_H
