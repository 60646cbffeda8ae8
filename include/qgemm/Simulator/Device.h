//===- Device.h - Something that runs compiled kernels ----------*- C++ -*-===//
//
// A device is one queue of work and the memory that it acts on. A fault in a
// kernel is a RunFailure, from the launch or from any later call.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_SIMULATOR_DEVICE_H
#define QGEMM_SIMULATOR_DEVICE_H

#include "qgemm/Runtime/Launch.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>

namespace qgemm {

class Compilation;
class Gpu;

class DeviceKernel {
public:
  virtual ~DeviceKernel() = default;

  /// Refuses what `describeLaunch` refuses. May return before the kernel ends.
  virtual llvm::Error launch(const LaunchArguments &arguments,
                             Ordering ordering) = 0;

  /// What the assembler said of this kernel, if it was assembled.
  virtual std::string getLog() const { return {}; }
};

class Device {
public:
  virtual ~Device() = default;

  virtual std::string getName() const = 0;
  /// The card behind this device, if any. Only a card can time a kernel.
  virtual Gpu *getGpu() { return nullptr; }

  /// Exactly `bytes` bytes, which is not zero, aligned to 256.
  virtual llvm::Expected<uint64_t> allocate(size_t bytes) = 0;
  virtual void release(uint64_t address) = 0;

  // These three wait for earlier launches, and have finished when they return.
  virtual llvm::Error write(uint64_t address, llvm::ArrayRef<uint8_t> from) = 0;
  virtual llvm::Error read(uint64_t address,
                           llvm::MutableArrayRef<uint8_t> into) = 0;
  virtual llvm::Error fill(uint64_t address, size_t bytes, uint8_t value) = 0;

  /// The kernel shares `compilation`, and must not outlive the device. Several
  /// threads may load at once.
  virtual llvm::Expected<std::unique_ptr<DeviceKernel>>
  load(std::shared_ptr<const Compilation> compilation) = 0;
};

} // namespace qgemm

#endif // QGEMM_SIMULATOR_DEVICE_H
