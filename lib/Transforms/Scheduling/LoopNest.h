//===- LoopNest.h - Carrying values through nested loops --------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_SCHEDULING_LOOPNEST_H
#define QGEMM_LIB_TRANSFORMS_SCHEDULING_LOOPNEST_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace qgemm {

class LoopNest {
public:
  /// The loops around `op`, up to the nearest branch or function.
  explicit LoopNest(mlir::Operation *op);

  bool isEmpty() const { return loops.empty(); }
  mlir::scf::ForOp getOutermost() const { return loops.front(); }

  /// Gives each loop arguments that start as `values`, and returns the
  /// innermost's.
  llvm::SmallVector<mlir::Value> carryIn(mlir::ValueRange values);
  /// Yields `values` for the arguments that were added last, and returns the
  /// outermost loop's results.
  llvm::SmallVector<mlir::Value> carryOut(mlir::ValueRange values) const;

private:
  /// Outermost first.
  llvm::SmallVector<mlir::scf::ForOp> loops;
};

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_SCHEDULING_LOOPNEST_H
