//===- Passes.h - From a GEMM to a scheduled kernel ----------*- C++ -*-===//

#ifndef QGEMM_TRANSFORMS_PASSES_H
#define QGEMM_TRANSFORMS_PASSES_H

#include "QThread/QThread.h"
#include "QTile/QTile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qgemm {

#define GEN_PASS_DECL
#include "qgemm/Transforms/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "qgemm/Transforms/Passes.h.inc"

} // namespace qgemm

#endif // QGEMM_TRANSFORMS_PASSES_H
