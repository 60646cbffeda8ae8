//===- OperandTiles.h - A product's operands in shared memory ---*- C++ -*-===//
//
// A and B play the same part here, except in `swap`: the one on the tensor
// cores' 64-row side is "tall" and the other "wide". Under a gate, B has a tile
// in each half of its rows.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_OPERANDTILES_H
#define QGEMM_LIB_TRANSFORMS_TILING_OPERANDTILES_H

#include "KernelBuilder.h"
#include "qgemm/Schedule/TileGeometry.h"

namespace qgemm {

/// A scale, a zero, an offset, sums or the bias, and the shared memory that
/// holds a tile's worth.
struct Factor {
  Operand operand;
  FactorTile shape;
  mlir::Value tile;
  /// For one of B's, the half of a gate that it serves.
  int part;

  bool serves(int other) const { return belongsToA(operand) || part == other; }
};

/// One of a warpgroup's accumulators.
struct SumPlace {
  /// Where its fragment begins in the tall tile.
  mlir::Value row;
  int part;
};

/// Allocates a product's tiles, and emits what fills and reads them.
class OperandTiles {
public:
  OperandTiles(KernelBuilder &builder, const GemmSpec &gemm,
               const Schedule &schedule);

  /// Sets the row and the column of the output at which the current tile
  /// begins.
  void moveTo(Integer row, Integer column);

  void loadOnce();
  void loadStep(Integer step);

  /// The longest run of K that no scale changes in, and that is decoded at
  /// once.
  int getRun() const;
  /// `sum` plus the product of the run from `begin`, times `factors`.
  mlir::Value multiply(mlir::Value sum, SumPlace place, int begin,
                       mlir::ValueRange factors);
  mlir::Value spread(const Factor &factor, SumPlace place, int column);

  /// The act-order table, if it applies to the output's columns.
  mlir::Value getOutputOrder() const;
  bool isTall(Operand operand) const {
    return belongsToA(operand) != schedule.swap;
  }

  /// What multiplies each step's sums, and what only the whole sums meet.
  llvm::SmallVector<Factor> scales;
  llvm::SmallVector<Factor> finals;

private:
  mlir::Value allocate(Operand operand, int64_t rows, int64_t columns,
                       int swizzle);
  Integer countStreams() const;
  void copyWeights(Integer step, Integer column, int part);
  void loadFactor(const Factor &factor, Integer column);
  /// Whether the sum has padding that meets real factors, under which code 0 is
  /// not the value 0.
  bool paddingMayOverflow() const;
  mlir::Value decode(SumPlace place, int begin);
  /// The row of A or of B at which the current tile begins.
  Integer getFirstRow(Operand operand, int part) const;

  KernelBuilder &builder;
  const GemmSpec &gemm;
  const Schedule &schedule;
  FragmentOrder order = gemm.getOrder();

  mlir::Value tileA;
  /// Null unless codes are looked up.
  mlir::Value table;
  llvm::SmallVector<mlir::Value> tilesB;
  llvm::SmallVector<Factor> decoded;
  mlir::Value firstM;
  llvm::SmallVector<mlir::Value> firstNs;
  mlir::Value currentStep;
  /// The output tiles at work together; null unless their weights are paced.
  mlir::Value streams;
  /// Whether the current weight's scales do not fold; null if none would.
  mlir::Value isWide;
};

bool isScale(Operand operand);

/// Null if there is none.
const Factor *findFactor(llvm::ArrayRef<Factor> factors, Operand operand,
                         int part);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_OPERANDTILES_H
