//===- Reduce.h - Reducing runs, and rows on the side -----------*- C++ -*-===//
//
// However many threads share a row, they add in the same balanced tree as a row
// kernel that does nothing else. So fusion changes no bits.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_REDUCE_H
#define QGEMM_LIB_TRANSFORMS_TILING_REDUCE_H

#include "Quantize.h"

namespace qgemm {

/// The value that leaves the result of `reduce` as it is.
float getIdentity(ReduceOp reduce);
/// What `reduce` makes of the `runs` of all `sharers`.
mlir::Value reduceRuns(KernelBuilder &builder, ReduceOp reduce,
                       mlir::ValueRange runs, Sharers sharers);

/// One of a group's `sideReductions`, in neighbouring lanes of a warp.
class SideReduction {
public:
  /// Each `sharers` threads in turn are known to have the same row.
  SideReduction(KernelBuilder &builder, ReduceOp reduce, int sharers);

  /// Of those, how many work together.
  int countLanes() const { return lanes; }
  /// The runs of `row` that fall to the `thread`th.
  llvm::SmallVector<mlir::Value> load(Integer row, Integer thread);
  /// Gives the row's result to each of its lanes.
  mlir::Value combine(mlir::ValueRange runs) {
    return reduceRuns(builder, reduce, runs, {lanes, nullptr});
  }

private:
  KernelBuilder &builder;
  ReduceOp reduce;
  /// A power of two that covers a row.
  int runs;
  int lanes;
};

/// Has a GEMM's `warps` fill the tile that `tiles` has for each side reduction,
/// with the results for the rows from `firstRow`.
void reduceOnSide(KernelBuilder &builder,
                  const llvm::DenseMap<mlir::Value, mlir::Value> &tiles,
                  Integer firstRow, int warps);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_REDUCE_H
