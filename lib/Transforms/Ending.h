//===- Ending.h - The gate and the quantiser, in qtile ----------*- C++ -*-===//
//
// A kernel with a product and one without both end with these ops, so fusion
// changes no bits.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_TRANSFORMS_ENDING_H
#define QGEMM_LIB_TRANSFORMS_ENDING_H

#include "KernelBuilder.h"

namespace qgemm {

/// The gate of two fragments or two runs, which hold values of the output's
/// type. The result is not yet rounded.
mlir::Value emitGate(KernelBuilder &builder, mlir::Value gate, mlir::Value up);

/// Rounds a fragment or a run to the output's type.
mlir::Value roundToOutput(KernelBuilder &builder, mlir::Value values);

/// A thread's run, and its place in the output.
struct Run {
  mlir::Value values;
  Integer row;
  Integer column;
  /// Whether its row is this thread's to write.
  Integer isLive;
};

/// The threads that share a row, or a block of scales that spans rows.
struct Sharers {
  int threads = 1;
  /// For `qtile.run.reduce`.
  mlir::Value scratch;
};

/// Quantises `runs`, which are rounded, if the problem says so, and writes
/// them. Columns past the output's may hold anything, if `isRagged`.
void emitRuns(KernelBuilder &builder, llvm::MutableArrayRef<Run> runs,
              Sharers sharers, bool isRagged);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_ENDING_H
