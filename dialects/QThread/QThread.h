//===- QThread.h - The qthread dialect --------------------------*- C++ -*-===//

#ifndef QGEMM_DIALECTS_QTHREAD_QTHREAD_H
#define QGEMM_DIALECTS_QTHREAD_QTHREAD_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "QThread/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "QThread/Attrs.h.inc"

#include "QThread/Dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "QThread/Types.h.inc"

#define GET_OP_CLASSES
#include "QThread/Ops.h.inc"

namespace qgemm::qthread {

/// The size of a scalar or a vector of integers or floats; otherwise zero.
int64_t getByteSize(mlir::Type type);

} // namespace qgemm::qthread

#endif // QGEMM_DIALECTS_QTHREAD_QTHREAD_H
