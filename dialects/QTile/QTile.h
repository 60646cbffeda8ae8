//===- QTile.h - The qtile dialect ------------------------------*- C++ -*-===//

#ifndef QGEMM_DIALECTS_QTILE_QTILE_H
#define QGEMM_DIALECTS_QTILE_QTILE_H

#include "QGemm/QGemm.h"

#include "QTile/Dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "QTile/Types.h.inc"

#define GET_OP_CLASSES
#include "QTile/Ops.h.inc"

namespace qgemm::qtile {

/// The element type of a tile or an operand.
mlir::Type getTypeOfElements(mlir::Type factor);

/// The matrix that a `copy` or a `gather` reads; null for any other op.
GlobalType getLoadedMatrix(mlir::Operation *op);

/// The operand that names the tile which a `copy` or a `gather` writes.
mlir::OpOperand &getLoadedTile(mlir::Operation *op);

/// The `select` or `clip` that makes `matrix`, or null. Its operands are a
/// kernel's argument and an index.
mlir::Operation *getMatrixView(mlir::Value matrix);

bool isTmaCopy(mlir::Operation *op);

/// The array that `tile` is a view of, or else `tile` itself.
mlir::TypedValue<SharedType> getAllocation(mlir::Value tile);

/// The ops that use `allocation` or a view of it.
llvm::SmallVector<mlir::Operation *> getAccesses(mlir::Value allocation);

} // namespace qgemm::qtile

#endif // QGEMM_DIALECTS_QTILE_QTILE_H
