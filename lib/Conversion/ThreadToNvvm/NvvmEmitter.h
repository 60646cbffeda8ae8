//===- NvvmEmitter.h - Builds NVVM, LLVM and inline PTX ---------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_THREADTONVVM_NVVMEMITTER_H
#define QGEMM_LIB_CONVERSION_THREADTONVVM_NVVMEMITTER_H

#include "../Lowerings.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace qgemm {

class NvvmEmitter : public mlir::ImplicitLocOpBuilder {
public:
  NvvmEmitter(mlir::Location location, mlir::OpBuilder &builder,
              mlir::LLVM::GlobalOp sharedMemory)
      : ImplicitLocOpBuilder(location, builder), sharedMemory(sharedMemory) {}

  mlir::Value getConstant(int64_t value, unsigned bits = 32) {
    return mlir::LLVM::ConstantOp::create(*this, getIntegerType(bits), value);
  }

  /// What `createpolicy.fractional.L2::evict_first` gives for all accesses, and
  /// `evict_normal`.
  mlir::Value getEvictFirst() { return getConstant(0x12F0000000000000, 64); }
  mlir::Value getEvictNormal() { return getConstant(0x1000000000000000, 64); }

  /// Emits PTX that LLVM neither drops nor reorders. `result` may be null.
  mlir::Value emitPtx(llvm::StringRef text, llvm::StringRef constraints,
                      mlir::ValueRange operands, mlir::Type result = {}) {
    return mlir::LLVM::InlineAsmOp::create(
               *this, result, operands, text, constraints,
               /*has_side_effects=*/true, /*is_align_stack=*/false,
               mlir::LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
               /*operand_attrs=*/nullptr)
        .getRes();
  }

  /// A vector of `fields`, which are a struct, or a scalar if there is one.
  mlir::Value collectFields(mlir::Value fields, mlir::VectorType type) {
    mlir::Value vector = mlir::LLVM::PoisonOp::create(*this, type);
    for (int64_t index = 0; index < type.getNumElements(); ++index) {
      mlir::Value field =
          type.getNumElements() == 1
              ? fields
              : mlir::LLVM::ExtractValueOp::create(*this, fields, index);
      vector = mlir::LLVM::InsertElementOp::create(*this, vector, field,
                                                   getConstant(index));
    }
    return vector;
  }

  mlir::LLVM::GlobalOp sharedMemory;
};

using NvvmLowerings = Lowerings<NvvmEmitter, mlir::LLVM::GlobalOp>;

/// Lowerings to NVVM's own ops.
void addIntrinsicLowerings(NvvmLowerings &lowerings);
void addInlinePtxLowerings(NvvmLowerings &lowerings);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_THREADTONVVM_NVVMEMITTER_H
