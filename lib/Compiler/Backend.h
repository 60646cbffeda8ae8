//===- Backend.h - From NVVM to PTX -----------------------------*- C++ -*-===//

#ifndef QGEMM_LIB_COMPILER_BACKEND_H
#define QGEMM_LIB_COMPILER_BACKEND_H

#include "qgemm/Base/Architecture.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace qgemm {

/// NVVM and LLVM, with their translations.
void registerBackendDialects(mlir::DialectRegistry &registry);

enum class BackendOutput : uint8_t { Llvm, Ptx };

/// Optimises `module`, which is in the NVVM and LLVM dialects, and prints it.
llvm::Expected<std::string> runBackend(mlir::ModuleOp module,
                                       const Architecture &architecture,
                                       int ptxVersion, BackendOutput output);

} // namespace qgemm

#endif // QGEMM_LIB_COMPILER_BACKEND_H
