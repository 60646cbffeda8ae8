//===- Frame.h - A kernel's parameters and thread indices -------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_FRAME_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_FRAME_H

#include "QThread/QThread.h"
#include "qgemm/Base/Architecture.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qgemm {

/// What all of a kernel's lowered ops share. Parameters are added as they are
/// asked for, and replace the kernel's matrices at the end.
class Frame {
public:
  /// `kernel` takes M and then matrices.
  explicit Frame(mlir::func::FuncOp kernel);

  int countThreads() const;
  mlir::Value getRows() { return kernel.getArgument(0); }
  /// For a matrix that was selected, each of these is that of its stack.
  mlir::Value getAddress(mlir::Value matrix);
  mlir::Value getRowStride(mlir::Value matrix);
  mlir::Value getPlaneStride(mlir::Value stack);
  mlir::Value getTensorMap(mlir::Value matrix, int64_t rows, int64_t columns,
                           int swizzle, bool isTail = false);
  mlir::Value getScratch();
  /// An i32 that the launch chooses.
  mlir::Value getSetting(qthread::ParameterKind kind);

  /// Call when nothing uses the matrices any more.
  void replaceMatrices();

  const Architecture &architecture;
  mlir::Value thread;
  mlir::Value warp;
  mlir::Value lane;
  mlir::Value sharedBase;
  /// How many `qtile.zero`s have been lowered.
  int zeros = 0;
  /// By ring, the arrivals that fill a slot.
  llvm::DenseMap<mlir::Value, int> fillArrivals;

private:
  mlir::Value getParameter(qthread::ParameterKind kind, mlir::Value matrix,
                           mlir::Type type);

  mlir::func::FuncOp kernel;
  unsigned matrices;
  llvm::SmallVector<qthread::ParameterAttr> added;
};

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_FRAME_H
