//===- DeviceOperands.cpp - A kernel's operands on a device ---------------===//

#include "qgemm/Runner/DeviceOperands.h"

#include "qgemm/Reference/Scalars.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/HostMemory.h"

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
  const Problem &problem = operands.problem;
  if (Error error = checkHostMemory(
          PackedLayout(problem.getPacked(), Operand::B, 1).getBytes(),
          "the packed weight"))
    return error;
  std::vector<StoredWeight> weights;
  for (int64_t expert = 0; expert < problem.experts; ++expert) {
    Operands view = operands.getExpert(expert, 0);
    StoredWeight &weight = weights.emplace_back();
    for (Operand operand : problem.getOperands())
      if (isWeight(operand))
        weight[operand] = viewPlain(problem, operand, view[operand].getBytes());
  }
  Expected<PackedWeight> packed = toExpected(packExperts(problem, weights));
  if (!packed)
    return packed;
  LiveRows live(operands);
  for (auto [expert, weight] : enumerate(weights))
    if (live.usesExpert(static_cast<int64_t>(expert)))
      if (Error error =
              toError(checkValues(problem, weight, /*bothWays=*/false)))
        return error;
  return packed;
}

Expected<DeviceOperands> DeviceOperands::upload(Device &device,
                                                const Operands &operands,
                                                const Borrowed &borrowed) {
  PackedWeight packed;
  if (operands.problem.needsPacking())
    if (Error error = packWeight(operands).moveInto(packed))
      return error;

  Problem problem = operands.problem.getPacked();
  DeviceOperands placed;
  placed.device = &device;
  placed.problem = problem;
  placed.live = LiveRows(operands);
  placed.arguments.m = operands.m;
  for (Operand operand : qgemm::getOutputs(problem))
    if (Error error = Matrix::create(problem, operand, operands.m)
                          .moveInto(placed.outputs[operand]))
      return error;

  for (Operand operand : problem.getOperands()) {
    if (auto view = borrowed.find(operand); view != borrowed.end()) {
      placed.arguments[operand] = view->second;
      continue;
    }
    PackedLayout layout(problem, operand, operands.m);
    DeviceBuffer &buffer = placed.buffers[operand];
    if (Error error = DeviceBuffer::create(device, layout.getBytes(),
                                           problem.getAlignment(operand))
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
    if (operand == Operand::Out && scope == Check::Scope::SampledRows)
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
