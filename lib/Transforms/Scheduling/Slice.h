//===- Slice.h - The part of a loop nest that some ops need -----*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_SCHEDULING_SLICE_H
#define QGEMM_LIB_TRANSFORMS_SCHEDULING_SLICE_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace qgemm {

/// Some ops under a block, the loops around them, and all that they depend on.
/// A loop keeps only the carried values that are needed, which dead-code
/// elimination cannot do for values that feed themselves.
class Slice {
public:
  /// Values from outside `scope` are taken as given.
  explicit Slice(mlir::Block &scope) : scope(scope) {}

  void add(mlir::Operation *op);
  const llvm::DenseSet<mlir::Operation *> &getOps() const { return ops; }

  /// `mapping` replaces given values.
  void clone(mlir::OpBuilder &builder, mlir::IRMapping mapping = {}) const;

private:
  void add(mlir::Value value);
  void cloneOps(mlir::Block &block, mlir::OpBuilder &builder,
                mlir::IRMapping &mapping) const;
  void cloneLoop(mlir::scf::ForOp loop, mlir::OpBuilder &builder,
                 mlir::IRMapping &mapping) const;

  mlir::Block &scope;
  llvm::DenseSet<mlir::Operation *> ops;
  llvm::DenseSet<mlir::BlockArgument> carried;
};

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_SCHEDULING_SLICE_H
