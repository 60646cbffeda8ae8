//===- Memory.cpp - Where a caller's operands lie -------------------------===//

#include "Memory.h"

#include "Operands.h"

#include "qgemm/Runtime/Gpu.h"

#include <bit>
#include <cstring>

using namespace qgemm;
using namespace qgemm::capi;

static std::string describePlace(std::optional<int> card) {
  return card ? "is on device " + std::to_string(*card) : "is in host memory";
}

Status Memory::add(Operand operand, uint64_t address) {
  if (address == 0)
    return {};
  Result<std::optional<int>> found = Gpu::findOwner(address, stream);
  if (found.failed())
    return found.getFailure();
  if (!first) {
    first = operand;
    card = *found;
  }
  if (*found == card)
    return {};
  return refuse("'" + std::string(getName(operand)) + "' " +
                describePlace(*found));
}

Status Memory::add(const LaunchArguments &arguments) {
  for (const auto &[operand, view] : arguments.operands)
    if (Status status = add(operand, view.address); status.failed())
      return status;
  return add(Operand::Workspace, arguments.scratch);
}

Status Memory::zero(uint64_t address, size_t bytes) const {
  if (!card) {
    std::memset(std::bit_cast<void *>(address), 0, bytes);
    return {};
  }
  Result<Gpu *> gpu = Gpu::share(*card);
  if (gpu.failed())
    return gpu.getFailure();
  return (*gpu)->whileCurrent(stream, [&] {
    return cuda::getDriver().fill(address, 0, bytes, stream);
  });
}

Failure Memory::refuse(const std::string &need) const {
  return refuseOperand(*first, describePlace(card) + ", but " + need);
}
