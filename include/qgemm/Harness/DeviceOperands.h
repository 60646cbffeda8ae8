//===- DeviceOperands.h - A kernel's operands on a device -------*- C++ -*-===//

#ifndef QGEMM_HARNESS_DEVICEOPERANDS_H
#define QGEMM_HARNESS_DEVICEOPERANDS_H

#include "qgemm/Layout/Repack.h"
#include "qgemm/Reference/Check.h"
#include "qgemm/Simulator/Device.h"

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

/// The weight of `operands`, whose GEMM needs packing, as kernels take it.
llvm::Expected<PackedWeight> packWeight(const Operands &operands);

/// Each operand in a buffer of exactly its size. Only the bytes that `LiveRows`
/// holds are ever written, poisoned or read.
class DeviceOperands {
public:
  /// Inputs that are on the device already, and outlive their borrower.
  using Borrowed = std::map<Operand, OperandView>;

  /// Packs the weight, if kernels take it packed. Of a borrowed operand, only
  /// `Groups` is read from `operands`.
  static llvm::Expected<DeviceOperands> upload(Device &device,
                                               const Operands &operands,
                                               const Borrowed &borrowed = {});

  Device &getDevice() const { return *device; }
  /// As the buffers hold them: packed, if they need to be.
  const std::optional<GemmSpec> &getGemm() const { return gemm; }
  const Signature &getSignature() const { return signature; }
  /// Null for a bare GEMM.
  const Interpreter *getEpilogue() const { return epilogue.get(); }
  const LiveRows &getLiveRows() const { return live; }
  const LaunchArguments &getArguments() const { return arguments; }
  bool owns(Operand operand) const { return buffers.contains(operand); }
  /// The host's copies of the outputs. Each read overwrites them.
  const Outputs &getOutputs() const { return outputs; }
  const Matrix &getOutput() const { return outputs.at(Operand::Out); }

  llvm::Error poisonOutput() const;
  llvm::Error readOutput() const;

  /// Reads the rows of the outputs that are in `scope`, and judges them.
  llvm::Expected<Check>
  checkOutput(const Reference &reference,
              Check::Scope scope = Check::Scope::AllRows) const;

  /// Poisons the outputs, and launches `kernel` once, fully ordered.
  llvm::Error run(DeviceKernel &kernel) const;

private:
  DeviceOperands() = default;
  llvm::Error read(Operand operand, llvm::ArrayRef<ByteRange> ranges) const;

  Device *device = nullptr;
  std::optional<GemmSpec> gemm;
  Signature signature;
  std::shared_ptr<const Interpreter> epilogue;
  LiveRows live;
  LaunchArguments arguments;
  std::map<Operand, DeviceBuffer> buffers;
  Outputs outputs;
};

} // namespace qgemm

#endif // QGEMM_HARNESS_DEVICEOPERANDS_H
