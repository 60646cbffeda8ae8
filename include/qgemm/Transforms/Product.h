//===- Product.h - A Problem in the qgemm dialect ---------------*- C++ -*-===//

#ifndef QGEMM_TRANSFORMS_PRODUCT_H
#define QGEMM_TRANSFORMS_PRODUCT_H

#include "QGemm/QGemm.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qgemm {

/// A function that the compiler can turn into one kernel.
struct Product {
  MatmulOp matmul;
  Problem problem;
  /// Set if the types fix M.
  std::optional<int64_t> m;
};

/// Whether `function` is still written in the qgemm dialect.
bool holdsProduct(mlir::func::FuncOp function);

/// Emits an error that names whatever `function` has beyond one supported
/// product of its arguments.
mlir::FailureOr<Product> readProduct(mlir::func::FuncOp function);

/// The inverse of `readProduct`, with a dynamic M. The result is not verified.
mlir::func::FuncOp writeProduct(mlir::ImplicitLocOpBuilder &builder,
                                llvm::StringRef name, const Problem &problem);

mlir::Type getType(mlir::MLIRContext *context, ElementType type);
/// The inverse of `getType`.
std::optional<ElementType> findElementType(mlir::Type type);

/// The rows and columns of an operand's storage; those that follow M are
/// dynamic.
std::array<int64_t, 2> getShape(const Problem &problem, Operand operand);

/// Whether `operand` may be read before the previous kernel ends.
bool isConstant(const Problem &problem, Operand operand);

} // namespace qgemm

#endif // QGEMM_TRANSFORMS_PRODUCT_H
