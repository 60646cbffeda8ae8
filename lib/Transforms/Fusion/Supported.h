//===- Supported.h - The formats that kernels multiply ----------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_FUSION_SUPPORTED_H
#define QGEMM_LIB_TRANSFORMS_FUSION_SUPPORTED_H

#include "qgemm/Formats/GemmSpec.h"
#include "qgemm/Schedule/RowTiling.h"

#include "llvm/ADT/ArrayRef.h"

#include <string>

namespace qgemm {

/// The types that `operand` has in some supported product.
llvm::ArrayRef<ElementType> getSupportedTypes(Operand operand);

/// Why no kernel multiplies these formats, to follow the op's name; empty if
/// one does.
std::string checkFormats(const GemmSpec &gemm);

/// Likewise for reductions and a quantiser.
std::string checkRows(const RowSpec &spec);
/// Likewise for their sharing a kernel with the GEMM.
std::string checkEpilogue(const GemmSpec &gemm, const RowSpec &rows,
                          bool hasInputs);

/// Whether some lanes of a warp hold a block of so many columns, a run each.
bool isSharedByLanes(int64_t columns);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_FUSION_SUPPORTED_H
