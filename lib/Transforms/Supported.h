//===- Supported.h - The formats that kernels multiply ----------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_SUPPORTED_H
#define QGEMM_LIB_TRANSFORMS_SUPPORTED_H

#include "qgemm/Formats/Problem.h"

#include "llvm/ADT/ArrayRef.h"

#include <string>

namespace qgemm {

/// The types that `operand` has in some supported product.
llvm::ArrayRef<ElementType> getSupportedTypes(Operand operand);

/// Why no kernel multiplies these formats, to follow the op's name; empty if
/// one does.
std::string checkFormats(const Problem &problem);

/// Likewise for the gate and the quantiser, and their sharing a kernel with the
/// product.
std::string checkEnding(const Problem &problem);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_SUPPORTED_H
