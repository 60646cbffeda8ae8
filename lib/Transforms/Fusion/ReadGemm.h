//===- ReadGemm.h - What a matmul and its operands say ----------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_FUSION_READGEMM_H
#define QGEMM_LIB_TRANSFORMS_FUSION_READGEMM_H

#include "QGemm/QGemm.h"
#include "qgemm/Formats/GemmSpec.h"

#include <map>

namespace qgemm {

/// Adds the GEMM's inputs to `values`. Emits an error that names whatever no
/// kernel supports. Alignments and the epilogue are left to the caller.
mlir::FailureOr<GemmSpec> readGemm(MatmulOp matmul,
                                   std::map<Operand, mlir::Value> &values);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_FUSION_READGEMM_H
