//===- DeviceOperands.h - A product's operands on a device ------*- C++ -*-===//

#ifndef QGEMM_RUNNER_DEVICEOPERANDS_H
#define QGEMM_RUNNER_DEVICEOPERANDS_H

#include "qgemm/Layout/Repack.h"
#include "qgemm/Reference/Check.h"
#include "qgemm/Runner/Device.h"

namespace qgemm {

/// Device memory that is released with its owner.
class DeviceBuffer {
public:
  DeviceBuffer() = default;
  /// An empty buffer has a null address.
  static llvm::Expected<DeviceBuffer> create(Device &device, size_t bytes,
                                             int alignment = 1);

  uint64_t getAddress() const { return address; }

private:
  using Release = std::function<void(Device *)>;

  std::unique_ptr<Device, Release> owner;
  uint64_t address = 0;
};

/// The weight of `operands`, whose problem needs packing, as kernels take it.
llvm::Expected<PackedWeight> packWeight(const Operands &operands);

/// Each operand, and the output, in a buffer of exactly its size.
class DeviceOperands {
public:
  /// Packs the weight, if kernels take it packed.
  static llvm::Expected<DeviceOperands> upload(Device &device,
                                               const Operands &operands);

  Device &getDevice() const { return *device; }
  /// As the buffers hold it: packed, if it needs to be.
  const Problem &getProblem() const { return problem; }
  const LaunchArguments &getArguments() const { return arguments; }
  /// The host's copy of the output. Each read overwrites it.
  const Matrix &getOutput() const { return output; }

  llvm::Error poisonOutput() const;
  llvm::Error readOutput() const;

  /// Reads the rows of the output that are in `scope`, and judges them.
  llvm::Expected<Check>
  checkOutput(const Reference &reference,
              Check::Scope scope = Check::Scope::AllRows) const;

  /// Poisons the output, and launches `kernel` once, fully ordered.
  llvm::Error run(DeviceKernel &kernel) const;

private:
  DeviceOperands() = default;
  llvm::Error readOutputRows(llvm::ArrayRef<int64_t> rows) const;

  Device *device = nullptr;
  Problem problem;
  LaunchArguments arguments;
  std::vector<DeviceBuffer> buffers;
  Matrix output;
};

} // namespace qgemm

#endif // QGEMM_RUNNER_DEVICEOPERANDS_H
