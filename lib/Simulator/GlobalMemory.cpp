//===- GlobalMemory.cpp - The buffers of a launch, checked ----------------===//

#include "GlobalMemory.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;
using llvm::Error;
using llvm::formatv;

/// Zero exactly when `address` is inside `buffer`.
static uint64_t getDistance(const HostBuffer &buffer, uint64_t address) {
  uint64_t last = buffer.address + buffer.getSpan() - 1;
  return address < buffer.address ? buffer.address - address
                                  : address - std::min(address, last);
}

llvm::Expected<uint8_t *> GlobalMemory::locate(const Accessor &accessor,
                                               uint64_t address, int64_t size,
                                               bool writes) const {
  if (buffers.empty())
    return accessor.getSite().fault(FaultKind::OutOfBounds,
                                    "the launch has no buffers");
  const HostBuffer &buffer =
      *std::ranges::min_element(buffers, {}, [&](const HostBuffer &each) {
        return getDistance(each, address);
      });
  auto offset = static_cast<int64_t>(address - buffer.address);
  auto fault = [&](FaultKind kind, const llvm::Twine &why) {
    return accessor.getSite().fault(
        kind, formatv("{0} {1} bytes at byte {2} of '{3}', ",
                      writes ? "writes" : "reads", size, offset, buffer.name) +
                  why);
  };

  if (offset < 0 || offset > buffer.getSpan() - size)
    return fault(FaultKind::OutOfBounds,
                 "which has " + llvm::Twine(buffer.getSpan()));
  if (writes && buffer.role != HostBuffer::Role::Output &&
      buffer.role != HostBuffer::Role::Scratch)
    return fault(FaultKind::OutOfBounds, "which is not an output");
  int64_t inPlane = buffer.planes > 1 ? offset % buffer.planeStride : offset;
  if (writes && inPlane + size > buffer.getPlaneSpan())
    return fault(FaultKind::OutOfBounds,
                 "past the end of a plane of " +
                     llvm::Twine(buffer.getPlaneSpan()));
  if (writes && buffer.rows > 1 && buffer.rowStride != buffer.rowBytes &&
      inPlane % buffer.rowStride + size > buffer.rowBytes)
    return fault(FaultKind::OutOfBounds,
                 "past the end of a row of " + llvm::Twine(buffer.rowBytes));
  if (buffer.role != HostBuffer::Role::Constant &&
      !accessor.knowledge.hasSeen(accessor.lanes, previousKernel, 1))
    return fault(FaultKind::BeforeGridWait,
                 "which the previous kernel may still be using");
  return buffer.data + offset;
}

Error GlobalMemory::read(const Accessor &accessor, uint64_t address,
                         llvm::MutableArrayRef<uint8_t> into) const {
  llvm::Expected<uint8_t *> bytes =
      locate(accessor, address, std::ssize(into), /*writes=*/false);
  if (!bytes)
    return bytes.takeError();
  std::copy_n(*bytes, into.size(), into.begin());
  return Error::success();
}

Error GlobalMemory::write(const Accessor &accessor, uint64_t address,
                          llvm::ArrayRef<uint8_t> from) const {
  llvm::Expected<uint8_t *> bytes =
      locate(accessor, address, std::ssize(from), /*writes=*/true);
  if (!bytes)
    return bytes.takeError();
  llvm::copy(from, *bytes);
  return Error::success();
}

bool GlobalMemory::isScratch(uint64_t address) const {
  return llvm::any_of(buffers, [&](const HostBuffer &buffer) {
    return buffer.role == HostBuffer::Role::Scratch &&
           getDistance(buffer, address) == 0;
  });
}
