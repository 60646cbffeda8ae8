//===- DeviceOperands.cpp - A product's operands on a device --------------===//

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
  StoredWeight weight;
  for (Operand operand : problem.getOperands())
    if (isWeight(operand))
      weight[operand] =
          viewPlain(problem, operand, operands[operand].getBytes());
  return toExpected(packWeight(problem, weight));
}

Expected<DeviceOperands> DeviceOperands::upload(Device &device,
                                                const Operands &operands) {
  PackedWeight packed;
  if (operands.problem.needsPacking())
    if (Error error = packWeight(operands).moveInto(packed))
      return error;

  Problem problem = operands.problem.getPacked();
  DeviceOperands placed;
  placed.device = &device;
  placed.problem = problem;
  placed.arguments.m = operands.m;
  if (Error error = Matrix::create(problem, Operand::Out, operands.m)
                        .moveInto(placed.output))
    return error;

  for (Operand operand : problem.getOperands()) {
    PackedLayout layout(problem, operand, operands.m);
    Expected<DeviceBuffer> buffer = DeviceBuffer::create(
        device, layout.getBytes(), problem.getAlignment(operand));
    if (!buffer)
      return buffer.takeError();
    uint64_t address = buffer->getAddress();
    placed.arguments[operand] = {address, layout.rowStride};
    placed.buffers.push_back(std::move(*buffer));
    if (operand == Operand::Out || operand == Operand::Workspace ||
        address == 0)
      continue;
    ArrayRef<uint8_t> bytes = packed.buffers.contains(operand)
                                  ? ArrayRef<uint8_t>(packed.buffers[operand])
                                  : operands[operand].getBytes();
    if (Error error = device.write(address, bytes))
      return error;
  }
  return placed;
}

Error DeviceOperands::poisonOutput() const {
  if (arguments.m == 0)
    return Error::success();
  return device->fill(arguments[Operand::Out].address, output.getBytes().size(),
                      poisonByte);
}

Error DeviceOperands::readOutput() const {
  if (arguments.m == 0)
    return Error::success();
  return device->read(arguments[Operand::Out].address, output.getBytes());
}

Error DeviceOperands::readOutputRows(ArrayRef<int64_t> rows) const {
  const PackedLayout &layout = output.getLayout();
  // A copy's fixed cost is that of about this many bytes.
  constexpr int64_t cheapGap = int64_t{128} << 10;
  while (!rows.empty()) {
    int64_t first = rows.front() * layout.rowStride;
    int64_t end = first;
    while (!rows.empty() && rows.front() * layout.rowStride <= end + cheapGap)
      end = rows.consume_front() * layout.rowStride + layout.getRowBytes();
    if (Error error = device->read(arguments[Operand::Out].address + first,
                                   output.getBytes().slice(first, end - first)))
      return error;
  }
  return Error::success();
}

Expected<Check> DeviceOperands::checkOutput(const Reference &reference,
                                            Check::Scope scope) const {
  if (Error error = scope == Check::Scope::AllRows
                        ? readOutput()
                        : readOutputRows(reference.rows))
    return error;
  return Check::compare(reference, output, scope);
}

Error DeviceOperands::run(DeviceKernel &kernel) const {
  if (Error error = poisonOutput())
    return error;
  return kernel.launch(arguments, Ordering::Full);
}
