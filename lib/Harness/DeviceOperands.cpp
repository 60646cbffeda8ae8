//===- DeviceOperands.cpp - A kernel's operands on a device ---------------===//

#include "qgemm/Harness/DeviceOperands.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/HostMemory.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;

Expected<DeviceBuffer> DeviceBuffer::create(Device &device, size_t bytes,
                                            int alignment) {
  DeviceBuffer buffer;
  if (bytes == 0)
    return buffer;
  constexpr int granted = 256;
  Expected<uint64_t> base =
      device.allocate(bytes + std::max(alignment - granted, 0));
  if (!base)
    return base.takeError();
  buffer.owner = {&device,
                  [base = *base](Device *owner) { owner->release(base); }};
  buffer.address = alignTo(*base, alignment);
  return buffer;
}

Expected<PackedWeight> qgemm::packWeight(const Operands &operands) {
  const GemmSpec &gemm = operands.gemm;
  if (Error error = checkHostMemory(
          DenseStrides(gemm.getPacked().describe(Operand::B), 1).getBytes(),
          "the packed weight"))
    return error;
  std::vector<StoredWeight> weights;
  for (int64_t expert = 0; expert < gemm.experts; ++expert) {
    Operands view = operands.getExpert(expert, 0);
    StoredWeight &weight = weights.emplace_back();
    for (Operand operand : gemm.getInputs())
      if (isWeight(operand))
        weight[operand] = viewPlain(gemm, operand, view[operand].getBytes());
  }
  Expected<PackedWeight> packed = toExpected(packExperts(gemm, weights));
  if (!packed)
    return packed;
  LiveRows live(operands);
  for (auto [expert, weight] : enumerate(weights))
    if (live.usesExpert(static_cast<int64_t>(expert)))
      if (Error error = toError(checkValues(gemm, weight, /*bothWays=*/false)))
        return error;
  return packed;
}

Expected<DeviceOperands> DeviceOperands::upload(Device &device,
                                                const Operands &operands,
                                                const Borrowed &borrowed) {
  PackedWeight packed;
  if (operands.hasGemm() && operands.gemm.needsPacking() &&
      !borrowed.contains(Operand::B))
    if (Error error = packWeight(operands).moveInto(packed))
      return error;

  Signature signature = operands.kernel->getPacked();
  DeviceOperands placed;
  placed.device = &device;
  if (operands.hasGemm())
    placed.gemm = operands.gemm.getPacked();
  placed.signature = signature;
  placed.epilogue = operands.epilogue;
  placed.live = LiveRows(operands);
  placed.arguments.m = operands.m;
  for (Operand operand : signature.getOutputs())
    if (Error error = Matrix::create(signature[operand], operands.m)
                          .moveInto(placed.outputs[operand]))
      return error;

  for (Operand operand : signature.getOperands()) {
    if (auto view = borrowed.find(operand); view != borrowed.end()) {
      placed.arguments[operand] = view->second;
      continue;
    }
    DenseStrides layout(signature[operand], operands.m);
    DeviceBuffer &buffer = placed.buffers[operand];
    if (Error error = DeviceBuffer::create(device, layout.getBytes(),
                                           signature[operand].alignment)
                          .moveInto(buffer))
      return error;
    uint64_t address = buffer.getAddress();
    placed.arguments[operand] = {address, layout.rowStride,
                                 layout.getPlaneStride()};
    if (isOutput(operand) || operand == Operand::Workspace)
      continue;
    ArrayRef<uint8_t> bytes = packed.buffers.contains(operand)
                                  ? ArrayRef<uint8_t>(packed.buffers[operand])
                                  : operands[operand].getBytes();
    for (auto [first, size] : placed.live.getHeldBytes(operand))
      if (Error error = device.write(address + first, bytes.slice(first, size)))
        return error;
  }
  return placed;
}

Error DeviceOperands::poisonOutput() const {
  for (Operand operand : make_first_range(outputs))
    for (auto [first, size] : live.getHeldBytes(operand))
      if (Error error = device->fill(arguments[operand].address + first, size,
                                     poisonByte))
        return error;
  return Error::success();
}

Error DeviceOperands::read(Operand operand, ArrayRef<ByteRange> ranges) const {
  for (auto [first, size] : ranges)
    if (Error error =
            device->read(arguments[operand].address + first,
                         outputs.at(operand).getBytes().slice(first, size)))
      return error;
  return Error::success();
}

Error DeviceOperands::readOutput() const {
  for (Operand operand : make_first_range(outputs))
    if (Error error = read(operand, live.getHeldBytes(operand)))
      return error;
  return Error::success();
}

Expected<Check> DeviceOperands::checkOutput(const Reference &reference,
                                            Check::Scope scope) const {
  for (const auto &[operand, matrix] : outputs) {
    std::vector<ByteRange> ranges;
    if (getRole(operand) == Operand::Out &&
        scope == Check::Scope::SampledRows && !signature.routes())
      for (int64_t row : reference.rows)
        appendRange(ranges, {row * matrix.getLayout().rowStride,
                             matrix.getLayout().getRowBytes()});
    else
      ranges = live.getHeldBytes(operand);
    if (Error error = read(operand, ranges))
      return error;
  }
  return Check::compare(reference, outputs, scope);
}

Error DeviceOperands::run(DeviceKernel &kernel) const {
  if (Error error = poisonOutput())
    return error;
  return kernel.launch(arguments, Ordering::Full);
}
