//===- FragmentEpilogue.h - A GEMM's epilogue on one tile -------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_FRAGMENTEPILOGUE_H
#define QGEMM_LIB_TRANSFORMS_TILING_FRAGMENTEPILOGUE_H

#include "Epilogue.h"
#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

class FragmentEpilogue : public Epilogue {
public:
  /// Where the tile is, and where each of the warpgroup's fragments begins
  /// along its tall side.
  struct Tile {
    Integer firstM;
    Integer firstN;
    /// As `firstM`, or past M for a warpgroup whose rows another block has.
    Integer ownM;
    llvm::ArrayRef<mlir::Value> fragmentRows;
  };

  /// The tiles of shared memory that the group needs.
  struct Storage {
    /// Null if nothing passes from fragments to rows.
    mlir::Value exchange;
    /// By the result of a side reduction, its value for each of the tile's
    /// rows.
    llvm::DenseMap<mlir::Value, mlir::Value> reduced;
  };

  /// Made before the loop over K, where it does the side reductions, and loads
  /// the inputs that there are registers for.
  FragmentEpilogue(KernelBuilder &builder, const GemmSpec &gemm,
                   const Schedule &schedule, const Storage &storage, Tile tile);

  static Storage allocate(KernelBuilder &builder, const Schedule &schedule);

  /// Stores the outputs, in act-order's `order` if that is not null.
  /// `finishSum` gives the GEMM's result.
  void finish(llvm::function_ref<mlir::Value(Slot)> finishSum,
              mlir::Value order);

private:
  mlir::Value produce(mlir::Value tensor, Slot slot) override;
  qtile::FragmentType getInputType(const Buffer &input);
  void loadEarly(Operand operand, int64_t &spareRegisters);
  void loadRunEarly(Operand operand, int64_t &spareRegisters);
  /// The row and the column of the output at which a fragment begins.
  std::pair<Integer, Integer> locate(int place);
  llvm::SmallVector<mlir::Value> getFragments(mlir::Value tensor);
  void finishAsRows(llvm::ArrayRef<mlir::Value> fragments);

  const GemmSpec &gemm;
  const Schedule &schedule;
  const Storage &storage;
  Tile tile;
  /// Inputs with a value for each column, and the thread's run of each.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> earlyRuns;
  llvm::function_ref<mlir::Value(Slot)> getSum;
};

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_FRAGMENTEPILOGUE_H
