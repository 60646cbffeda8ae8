//===- Chain.h - A Problem in the qgemm dialect -----------------*- C++ -*-===//

#ifndef QGEMM_TRANSFORMS_CHAIN_H
#define QGEMM_TRANSFORMS_CHAIN_H

#include "QGemm/QGemm.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace qgemm {

/// The ops of one kernel: one or more of a `matmul`, a `silu_mul` and a
/// `quantize`, each feeding the next.
struct Chain {
  /// Null if there is none.
  MatmulOp matmul;
  Problem problem;
  /// Set if the types fix M.
  std::optional<int64_t> m;
  std::map<Operand, mlir::Value> values;
};

/// Whether `op` can be a link of a chain.
bool isLink(mlir::Operation *op);

/// The op that could come before `link` in its chain, since it feeds nothing
/// else and has the same live rows; or null.
mlir::Operation *findEarlierLink(mlir::Operation *link);

/// Whether `function` is still written in the qgemm dialect.
bool holdsChain(mlir::func::FuncOp function);

/// Emits an error that names whatever no kernel supports in `links`.
mlir::FailureOr<Chain> readChain(llvm::ArrayRef<mlir::Operation *> links);

/// As above, and refuses whatever `function` has beyond returning one chain of
/// its arguments.
mlir::FailureOr<Chain> readChain(mlir::func::FuncOp function);

/// Adds what `link`, which is not a `matmul`, computes to the end of `problem`.
void appendLink(Problem &problem, mlir::Operation *link);

/// The inverse of `readChain`, with a dynamic M. The result is not verified.
mlir::func::FuncOp writeChain(mlir::ImplicitLocOpBuilder &builder,
                              llvm::StringRef name, const Problem &problem);

/// Whether `operand` may be read before the previous kernel ends.
inline bool isConstant(const Problem &problem, Operand operand) {
  return problem.constantWeights && isWeight(operand);
}

/// A's or B's factor `distance` after its codes: the scale, the outer scale,
/// then the zero.
inline Operand getFactorOf(Operand codes, int distance) {
  return static_cast<Operand>(static_cast<int>(codes) + distance);
}

/// The `qgemm.alignment` of `value`, if it is its function's argument or
/// result.
mlir::Attribute findAlignment(mlir::Value value);

} // namespace qgemm

#endif // QGEMM_TRANSFORMS_CHAIN_H
