//===- FusionGroup.h - The ops of one kernel --------------------*- C++ -*-===//

#ifndef QGEMM_TRANSFORMS_FUSIONGROUP_H
#define QGEMM_TRANSFORMS_FUSIONGROUP_H

#include "QGemm/QGemm.h"
#include "qgemm/Formats/Computation.h"
#include "qgemm/Schedule/RowTiling.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace qgemm {

inline constexpr size_t maxGroupOps = 256;

/// Which two columns of a wide tensor a group's splits bring together.
enum class Pairing : uint8_t { None, Halves, Interleaved };

/// Ops that can share a kernel, and what the rest of the compiler needs to know
/// of them.
struct FusionGroup {
  /// The operand by which an op after the GEMM reads `tensor`, if it does.
  std::optional<Operand> findInput(mlir::Value tensor) const;
  std::optional<Operand> findOutput(mlir::Value tensor) const;
  /// Whether a row of that many values comes before the splits.
  bool isWide(int64_t width) const {
    return pairing != Pairing::None && width == 2 * rows.columns;
  }
  /// Whether `tensor` is computed in the registers of the GEMM's sums.
  bool isInFragments(mlir::Value tensor) const;
  /// Whether it is stored from them too.
  bool isStoredFromFragments(mlir::Value tensor) const {
    return isInFragments(tensor) &&
           (tensor != exchanged || pastExchange.empty());
  }
  /// Whether `op` is one of the `sideReductions`.
  bool isOnSide(mlir::Operation *op) const {
    return llvm::is_contained(sideReductions, op);
  }
  /// Whether an op takes the elements of `input` in fragments, or else in runs.
  bool isTaken(mlir::Value input, bool inFragments) const;
  Signature getPackedSignature() const {
    return gemm ? packSignature(signature, {&*gemm, 1}) : signature;
  }

  /// In order, without the GEMM's `dequantize` ops.
  llvm::SmallVector<mlir::Operation *> ops;
  /// Any may be null. A group has at most one of the first four.
  MatmulOp matmul;
  RouteOp route;
  DispatchOp dispatch;
  CombineOp combine;
  QuantizeOp quantize;
  Pairing pairing = Pairing::None;
  /// What passes through shared memory, from fragments to rows; or null.
  mlir::Value exchanged;
  /// If blocks are reduced, the tensors that rows make of it.
  llvm::DenseSet<mlir::Value> pastExchange;
  /// These reduce the short rows of an input, whatever the kernel's columns.
  llvm::SmallVector<ReduceOp> sideReductions;

  std::optional<GemmSpec> gemm;
  RowSpec rows;
  Signature signature;
  std::map<Operand, mlir::Value> values;
  /// The operands that `findInput` finds.
  llvm::SmallVector<Operand> inputs;
  /// Set if the types fix M.
  std::optional<int64_t> m;
};

/// Whether `op` can be in a group.
bool isFusible(mlir::Operation *op);
/// Whether `function` is still written in the qgemm dialect.
bool holdsSource(mlir::func::FuncOp function);
/// Null if `op` has none.
mlir::Value getLiveRows(mlir::Operation *op);

/// Emits an error that names why no kernel computes `ops` and stores `results`.
mlir::FailureOr<FusionGroup> readGroup(llvm::ArrayRef<mlir::Operation *> ops,
                                       mlir::ValueRange results);
/// The same for all of a function.
mlir::FailureOr<FusionGroup> readKernel(mlir::func::FuncOp function);

/// Turns upstream elementwise ops into maps, moves a map whose result is
/// repeated into those that use it, and passes `live_rows` on.
mlir::LogicalResult formMaps(mlir::func::FuncOp function);

/// The `qgemm.alignment` of `value`, if it is its function's argument or
/// result.
mlir::Attribute findAlignment(mlir::Value value);

} // namespace qgemm

#endif // QGEMM_TRANSFORMS_FUSIONGROUP_H
