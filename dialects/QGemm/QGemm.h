//===- QGemm.h - The qgemm dialect ------------------------------*- C++ -*-===//

#ifndef QGEMM_DIALECTS_QGEMM_QGEMM_H
#define QGEMM_DIALECTS_QGEMM_QGEMM_H

#include "qgemm/Formats/GemmSpec.h"
#include "qgemm/Formats/Quantization.h"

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

/// That of a tensor whose elements have one.
ElementType getElementType(mlir::Value tensor);

/// Which of a matrix's sides a tensor has. Along the others it is repeated.
struct Broadcast {
  bool hasRows;
  bool hasColumns;

  bool operator==(const Broadcast &) const = default;
};

/// How a tensor of `shape` is repeated over one of `whole`, if it fits that.
std::optional<Broadcast> findBroadcast(llvm::ArrayRef<int64_t> shape,
                                       llvm::ArrayRef<int64_t> whole);

// What the verifiers of several ops share.
mlir::LogicalResult verifyExpertCount(mlir::Operation *op, int64_t experts);
mlir::LogicalResult verifyExtents(mlir::Operation *op, mlir::Value matrix);
mlir::LogicalResult verifyLiveRows(mlir::Operation *op, mlir::Value matrix,
                                   mlir::Value counts);
mlir::LogicalResult
verifyHalves(mlir::Operation *op,
             mlir::TypedValue<mlir::RankedTensorType> input);
mlir::LogicalResult verifyScalarBody(mlir::Operation *op, mlir::Block &body);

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

#define GET_TYPEDEF_CLASSES
#include "QGemm/Types.h.inc"

#define GET_OP_CLASSES
#include "QGemm/Ops.h.inc"

#endif // QGEMM_DIALECTS_QGEMM_QGEMM_H
