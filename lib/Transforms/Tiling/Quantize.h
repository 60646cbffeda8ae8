//===- Quantize.h - A quantiser on runs -------------------------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_QUANTIZE_H
#define QGEMM_LIB_TRANSFORMS_TILING_QUANTIZE_H

#include "KernelBuilder.h"

namespace qgemm {

/// A thread's run, and its place in the output.
struct RowVector {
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

/// Writes the scales and sums of `runs`, and leaves the values that round to
/// their codes. Columns past the output's are zero.
void quantize(KernelBuilder &builder, const Quantization &how,
              llvm::MutableArrayRef<RowVector> runs, Sharers sharers);

/// Of the given scales of all rows. Each warp finds it for itself.
mlir::Value findLargestScale(KernelBuilder &builder);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_QUANTIZE_H
