//===- Passes.h - From a scheduled kernel to NVVM ---------------*- C++ -*-===//

#ifndef QGEMM_CONVERSION_PASSES_H
#define QGEMM_CONVERSION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qgemm {

#define GEN_PASS_DECL
#include "qgemm/Conversion/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "qgemm/Conversion/Passes.h.inc"

} // namespace qgemm

#endif // QGEMM_CONVERSION_PASSES_H
