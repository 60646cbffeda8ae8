//===- Passes.td - From a scheduled kernel to NVVM ---------*- tablegen -*-===//

#ifndef QGEMM_CONVERSION_PASSES_TD
#define QGEMM_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def TileToThreadPass : Pass<"convert-qtile-to-qthread", "::mlir::func::FuncOp"> {
  let summary = "Says what each thread does for each op on tiles";
  let description = [{
    A fragment becomes the vector that one thread holds; tiles, rings and
    mailboxes become shared-memory addresses. The kernel's matrices become the
    addresses, strides and tensor maps that its ops turn out to need.

    Loads must be in rings that other warps read, products must be split into
    issues and waits, and shared memory must be planned.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
    "::qgemm::qthread::QThreadDialect"];
}

def ThreadToNvvmPass : Pass<"convert-qthread-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lowers kernels to the NVVM and LLVM dialects";
  let description = [{
    Inline PTX stands in where NVVM has no op, or one that hides registers.
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect"];
}

#endif // QGEMM_CONVERSION_PASSES_TD
