//===- GpuDevice.h - The device that is a real card -------------*- C++ -*-===//
//
// Building an image needs no card and loading one is quick, so a caller with
// many kernels can build them on other threads while the card is busy.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNNER_GPUDEVICE_H
#define QGEMM_RUNNER_GPUDEVICE_H

#include "qgemm/Runner/Device.h"
#include "qgemm/Runtime/LayerImage.h"
#include "qgemm/Target/Compiler.h"

namespace qgemm {

/// Fails unless the first visible card runs our kernels.
llvm::Expected<std::unique_ptr<Device>> openGpuDevice();

/// Options that schedule for the first visible card, if there is one and it
/// runs `arch`. An empty `arch` is that card's own.
CompileOptions aimAtCard(llvm::StringRef arch = {});

struct GpuImage : KernelImage {
  /// Assembles for the compilation's card. Without a ptxas that can, leaves the
  /// PTX for the driver to compile.
  static llvm::Expected<GpuImage> build(const Compilation &compilation);

  llvm::Expected<std::unique_ptr<DeviceKernel>> load(Gpu &gpu) const;

  /// What ptxas said of the cubin, or why there is none.
  std::string log{};
  const Architecture *architecture = &getDefaultArchitecture();
};

} // namespace qgemm

#endif // QGEMM_RUNNER_GPUDEVICE_H
