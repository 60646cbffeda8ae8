//===- Functions.h - Exponentials, logarithms and the like ------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_FUNCTIONS_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_FUNCTIONS_H

#include "Emitter.h"

namespace qgemm {

/// What the scalar op `op` makes of `value`, by the hardware's approximations.
/// Null if it is not such a function. docs/epilogues.md gives their errors.
mlir::Value emitFunction(Emitter &emit, mlir::Operation *op, mlir::Value value);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_FUNCTIONS_H
