//===- GpuDevice.h - The device that is a real card -------------*- C++ -*-===//
//
// Building an image needs no card and loading one is quick, so a caller with
// many kernels can build them on other threads while the card is busy.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_HARNESS_GPUDEVICE_H
#define QGEMM_HARNESS_GPUDEVICE_H

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Compiler/KernelQueue.h"
#include "qgemm/Runtime/LayerImage.h"
#include "qgemm/Simulator/Device.h"

namespace qgemm {

/// Fails unless the first visible card runs our kernels.
llvm::Expected<std::unique_ptr<Device>> openGpuDevice();

/// Options that schedule for the first visible card, if there is one and it
/// runs `arch`. An empty `arch` is that card's own.
CompileOptions aimAtCard(llvm::StringRef arch = {});

llvm::Expected<std::unique_ptr<DeviceKernel>> loadKernel(Gpu &gpu,
                                                         const GpuImage &image);
llvm::Expected<std::unique_ptr<DeviceKernel>>
loadKernel(Gpu &gpu, const KernelQueue::Entry &entry);

} // namespace qgemm

#endif // QGEMM_HARNESS_GPUDEVICE_H
