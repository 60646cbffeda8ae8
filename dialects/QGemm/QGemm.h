//===- QGemm.h - The qgemm dialect ------------------------------*- C++ -*-===//

#ifndef QGEMM_DIALECTS_QGEMM_QGEMM_H
#define QGEMM_DIALECTS_QGEMM_QGEMM_H

#include "qgemm/Formats/Problem.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace qgemm {

// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks this name up.
llvm::hash_code hash_value(const Blocking &blocking);

/// An f32 tensor in the shape of `codes`.
mlir::Type getDequantizedType(mlir::Type codes);

mlir::Type getType(mlir::MLIRContext *context, ElementType type);
/// The inverse of `getType`.
std::optional<ElementType> findElementType(mlir::Type type);

/// The rows and columns of an operand's storage. Those that follow a dynamic M
/// are dynamic.
std::array<int64_t, 2> getShape(const Problem &problem, Operand operand,
                                int64_t m = mlir::ShapedType::kDynamic);

/// The type that the dialect's ops give `operand`.
mlir::RankedTensorType getTensorType(mlir::MLIRContext *context,
                                     const Problem &problem, Operand operand,
                                     int64_t m = mlir::ShapedType::kDynamic);

/// The sides of a matrix, or of each of a stack of them.
int64_t getRows(mlir::Value matrix);
int64_t getColumns(mlir::Value matrix);
/// Set if `matrix` is a stack, with one for each expert.
std::optional<int64_t> countExperts(mlir::Value matrix);

} // namespace qgemm

#include "QGemm/Dialect.h.inc"
#include "QGemm/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "QGemm/Attrs.h.inc"

#define GET_OP_CLASSES
#include "QGemm/Ops.h.inc"

#endif // QGEMM_DIALECTS_QGEMM_QGEMM_H
