//===- KernelBuilder.h - A kernel's matrices and its work items -*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_KERNELBUILDER_H
#define QGEMM_LIB_TRANSFORMS_TILING_KERNELBUILDER_H

#include "QThread/QThread.h"
#include "QTile/QTile.h"
#include "qgemm/Transforms/FusionGroup.h"
#include "qgemm/Transforms/Integer.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace qgemm {

class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Gives `function` M, a matrix for each operand and a new body. The ops of
  /// `group` last as long as the builder.
  KernelBuilder(mlir::func::FuncOp function, FusionGroup &group);

  /// Inside a work item, the matrix is that of the item's expert.
  mlir::Value getMatrix(Operand operand);
  Integer getM() { return {*this, m}; }
  /// Where the live rows end: all of them, or those of the item's expert.
  Integer getLiveRows() { return {*this, liveRows}; }
  /// Inside a work item, the row from which `indexM` counts.
  Integer getFirstRow() { return {*this, firstRow}; }
  /// Inside a work item, how many the launch has.
  Integer getItems() { return {*this, items}; }

  Integer read(qthread::Register source) {
    return {*this, qthread::ReadOp::create(*this, source)};
  }
  mlir::Value getReal(float value);
  /// An element of `operand`, in FP32 or as an `i32`.
  mlir::Value fetch(Operand operand, Integer::Other row, Integer::Other column);

  /// Ends the kernel with a loop over its cluster's items, of `height` rows
  /// each, and `across` to a row. They go down a `band` of M, then along N,
  /// then to the next band. With `halves`, each item of a last wave that is at
  /// most half full goes to two clusters.
  void
  emitItems(int height, int64_t across, int band,
            llvm::function_ref<void(Integer indexM, Integer indexN)> emitItem,
            bool halves = false);
  /// Inside a work item, whether another cluster has that `half` of it, 0 or 1.
  Integer leavesHalf(Integer half);

  /// Makes NaN the rows, from `row`, that name another expert than the item's.
  mlir::Value poisonStrayRows(mlir::Value fragment, Integer row,
                              bool transposed);

  FusionGroup &group;
  /// With the weight packed.
  const Signature signature;
  /// What all items share, if the quantiser `takesLargest`.
  mlir::Value largestScale;

private:
  /// Makes a loop, moves into it, and returns its index.
  Integer enterLoop(Integer first, Integer end, Integer step);
  void selectExpert(mlir::Value expert);
  /// Moves into a loop over the items, with those of a last wave twice.
  Integer enterHalves(Integer first, Integer clusters);
  qtile::CountTilesOp countTiles(int height);
  /// Selects the expert of `item`, and returns its place among that one's
  /// items.
  Integer enterExpert(qtile::CountTilesOp tiles, Integer item, int64_t across);

  mlir::Region source;
  std::map<Operand, mlir::Value> matrices;
  mlir::Value m;
  mlir::Value firstRow;
  mlir::Value liveRows;
  mlir::Value items;
  /// The half that another cluster has, or -1.
  mlir::Value otherHalf;
  qtile::FindExpertOp rowsExpert;
};

/// The loops of a kernel with no GEMM.
void tileRows(mlir::func::FuncOp function, FusionGroup &group);
/// Those of a `qgemm.route`.
void tileRoute(mlir::func::FuncOp function, FusionGroup &group);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_KERNELBUILDER_H
