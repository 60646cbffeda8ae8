//===- RowEpilogue.h - A group's ops on a thread's runs ---------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_ROWEPILOGUE_H
#define QGEMM_LIB_TRANSFORMS_TILING_ROWEPILOGUE_H

#include "Epilogue.h"
#include "Quantize.h"

namespace qgemm {

/// All of a kernel with no GEMM, or what follows a GEMM's exchange.
class RowEpilogue : public Epilogue {
public:
  /// `lanes` threads take neighbouring runs. Columns past the output's may hold
  /// anything, if `isRagged`. `stream` is as for `qtile.run.load`.
  RowEpilogue(KernelBuilder &builder, Sharers sharers, int lanes, bool isRagged,
              mlir::Value stream = nullptr)
      : Epilogue(builder, builder.getType<qtile::RunType>()), sharers(sharers),
        lanes(lanes), isRagged(isRagged), stream(stream) {}

  /// Gives the thread a run, and returns its place. Its inputs that are not
  /// defined are loaded at once, from the row `source`, so that all loads
  /// overlap.
  int addRun(RowVector run, Integer source);
  /// Computes and stores the outputs of all runs.
  void finish();

private:
  mlir::Value produce(mlir::Value tensor, Slot slot) override;
  mlir::Value load(Operand operand, int part, Integer row, Integer column);
  /// The runs of `tensor`, with `fill` past its last column.
  llvm::SmallVector<RowVector> getClipped(mlir::Value tensor, float fill);
  void storeReduced(Operand operand, ReduceOp reduce);
  void store(Operand operand, mlir::Value tensor);

  Sharers sharers;
  int lanes;
  bool isRagged;
  mlir::Value stream;
  llvm::SmallVector<RowVector> runs;
};

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_ROWEPILOGUE_H
