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

} // namespace qgemm

#include "QGemm/Dialect.h.inc"
#include "QGemm/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "QGemm/Attrs.h.inc"

#define GET_OP_CLASSES
#include "QGemm/Ops.h.inc"

#endif // QGEMM_DIALECTS_QGEMM_QGEMM_H
