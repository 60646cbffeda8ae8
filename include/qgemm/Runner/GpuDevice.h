//===- GpuDevice.h - The device that is a real card -------------*- C++ -*-===//
//
// Building an image needs no card and loading one is quick, so a caller with
// many kernels can build them on other threads while the card is busy.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNNER_GPUDEVICE_H
#define QGEMM_RUNNER_GPUDEVICE_H

#include "qgemm/Runner/Device.h"

namespace qgemm {

/// Fails unless the first visible card runs our kernels.
llvm::Expected<std::unique_ptr<Device>> openGpuDevice();

struct GpuImage {
  /// Assembles with ptxas if there is one, and otherwise leaves the PTX for the
  /// driver to compile.
  static llvm::Expected<GpuImage> build(const Compilation &compilation);

  llvm::Expected<std::unique_ptr<DeviceKernel>> load(Gpu &gpu) const;

  KernelInfo info;
  std::string code;
  std::string log;
  /// What `code` was made from, or is.
  std::string ptx{};
};

} // namespace qgemm

#endif // QGEMM_RUNNER_GPUDEVICE_H
