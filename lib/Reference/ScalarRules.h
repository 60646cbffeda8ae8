//===- ScalarRules.h - What each scalar op makes of intervals ---*- C++ -*-===//
//
// IEEE operations are monotonic, so the host's FP32 gives their exact bounds.
// The other functions are taken in doubles, and widened by their stated error.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_REFERENCE_SCALARRULES_H
#define QGEMM_LIB_REFERENCE_SCALARRULES_H

#include "qgemm/Reference/Intervals.h"

#include "mlir/IR/Operation.h"

namespace qgemm {

/// `op` is one that a map may hold. Conditions are 0 or 1.
Intervals applyScalarOp(mlir::Operation *op,
                        llvm::ArrayRef<const Intervals *> operands,
                        size_t size);

/// The two ops of `silu_mul`.
Intervals applySilu(const Intervals &values);
Intervals multiply(const Intervals &left, const Intervals &right);

} // namespace qgemm

#endif // QGEMM_LIB_REFERENCE_SCALARRULES_H
