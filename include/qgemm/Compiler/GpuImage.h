//===- GpuImage.h - A compiled kernel, ready to load ------------*- C++ -*-===//

#ifndef QGEMM_COMPILER_GPUIMAGE_H
#define QGEMM_COMPILER_GPUIMAGE_H

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Runtime/LayerImage.h"

namespace qgemm {

struct GpuImage : KernelImage {
  /// Assembles for the compilation's card. Without a ptxas that can, leaves the
  /// PTX for the driver to compile.
  static llvm::Expected<GpuImage> build(const Compilation &compilation);

  /// What ptxas said of the cubin, or why there is none.
  std::string log{};
  const Architecture *architecture = &getDefaultArchitecture();
};

} // namespace qgemm

#endif // QGEMM_COMPILER_GPUIMAGE_H
