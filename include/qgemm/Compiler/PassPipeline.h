//===- PassPipeline.h - The passes, in order --------------------*- C++ -*-===//

#ifndef QGEMM_COMPILER_PASSPIPELINE_H
#define QGEMM_COMPILER_PASSPIPELINE_H

#include "mlir/Pass/PassManager.h"

namespace qgemm {

/// The dialects that a module can hold before it is converted to NVVM.
void registerDialects(mlir::DialectRegistry &registry);

/// Every pass, and `qgemm-to-nvvm`, which runs them all.
void registerPasses();

/// Adds the passes from scheduled GEMMs to `qthread`.
void addKernelPasses(mlir::OpPassManager &module, bool twoLevelAccumulation);

} // namespace qgemm

#endif // QGEMM_COMPILER_PASSPIPELINE_H
