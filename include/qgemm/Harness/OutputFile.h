//===- OutputFile.h - What kernels wrote, as a safetensors file -*- C++ -*-===//

#ifndef QGEMM_HARNESS_OUTPUTFILE_H
#define QGEMM_HARNESS_OUTPUTFILE_H

#include "qgemm/Harness/DeviceOperands.h"

namespace qgemm {

/// One output of a kernel, after it was read back.
struct KernelOutput {
  const DeviceOperands *kernel;
  Operand operand;
};

/// The tensors have the names and shapes that docs/tools.md lists. If two would
/// share a name, each is followed by a dot and its place in `outputs`. With
/// `rowAxes`, those replace the axis of M.
llvm::Error
writeOutputs(llvm::StringRef path, llvm::ArrayRef<KernelOutput> outputs,
             std::optional<llvm::ArrayRef<int64_t>> rowAxes = std::nullopt);

} // namespace qgemm

#endif // QGEMM_HARNESS_OUTPUTFILE_H
