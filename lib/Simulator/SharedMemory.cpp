//===- SharedMemory.cpp - A block's checked shared memory -----------------===//

#include "SharedMemory.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;
using llvm::Error;
using llvm::formatv;

/// One bit for each byte of the chunk that the range covers.
static uint16_t getByteMask(uint32_t offset, size_t size) {
  return ((1U << size) - 1) << offset % SharedMemory::chunkBytes;
}

/// Messages count from `qthread.shared_base`.
static std::string describeOffset(uint32_t offset) {
  return formatv("shared byte {0}",
                 int64_t{offset} - SharedMemory::firstOffset);
}

Error SharedMemory::checkAddress(const Accessor &accessor, uint32_t offset,
                                 size_t size) const {
  if (offset < firstOffset || offset - firstOffset + size > data.size())
    return accessor.getSite().fault(
        FaultKind::OutOfBounds,
        formatv("{0} bytes at {1}, but the block has {2}", size,
                describeOffset(offset), data.size()));
  if (offset % size != 0)
    return accessor.getSite().fault(
        FaultKind::Misaligned,
        formatv("{0} is not a multiple of {1}", describeOffset(offset), size));
  return Error::success();
}

Error SharedMemory::checkOrder(const Accessor &accessor, Use use,
                               uint32_t offset, const Record &earlier) {
  auto fault = [&](FaultKind kind, const char *what) {
    return accessor.getSite().fault(
        kind,
        describeOffset(offset) +
            (use == Use::Read ? " is read " : " is overwritten ") + what,
        earlier.access->site.withLanes(earlier.lanes));
  };
  if (earlier.use == Use::Barrier)
    return fault(FaultKind::Undefined, "while it holds a barrier");
  if (!accessor.knowledge.isAfter(accessor.lanes, *earlier.access,
                                  earlier.lanes))
    return fault(FaultKind::Race, earlier.use == Use::Read
                                      ? "while it may still be being read"
                                      : "while it may still be being written");
  // Reads count too: on an H100, TMA can overwrite a slot ahead of the loads
  // that came before its release.
  if (earlier.access->proxy == Access::Proxy::Generic &&
      accessor.access->proxy == Access::Proxy::Async &&
      !accessor.knowledge.isFencedAfter(accessor.lanes, *earlier.access,
                                        earlier.lanes))
    return fault(
        FaultKind::MissingFence,
        "by the async proxy with no async_proxy fence since a thread used it");
  return Error::success();
}

/// A lane's reads of one kind end in the order of their issue, so only the
/// latest needs a record.
static bool endInOrder(const Access &earlier, const Access &later) {
  return earlier.warp == later.warp &&
         earlier.site.instruction->opcode == later.site.instruction->opcode;
}

Error SharedMemory::read(const Accessor &accessor, uint32_t offset,
                         llvm::MutableArrayRef<uint8_t> into) {
  if (Error error = checkAddress(accessor, offset, into.size()))
    return error;
  Chunk &chunk = getChunk(offset);
  uint16_t bytes = getByteMask(offset, into.size());
  uint16_t unwritten = bytes;
  bool recorded = false;
  bool anyEmptied = false;

  for (Record &record : chunk) {
    if (!(record.bytes & bytes))
      continue;
    if (record.use != Use::Read) {
      if (Error error = checkOrder(accessor, Use::Read, offset, record))
        return error;
      unwritten &= ~record.bytes;
    } else if (record.bytes == bytes && record.access == accessor.access) {
      record.lanes |= accessor.lanes;
      recorded = true;
    } else if (!(record.bytes & ~bytes) &&
               endInOrder(*record.access, *accessor.access)) {
      record.lanes &= ~accessor.lanes;
      anyEmptied |= record.lanes == 0;
    }
  }
  if (unwritten)
    return accessor.getSite().fault(
        FaultKind::UnwrittenRead,
        "nothing has written " + describeOffset(offset - offset % chunkBytes +
                                                llvm::countr_zero(unwritten)));

  if (anyEmptied)
    std::erase_if(chunk,
                  [](const Record &record) { return record.lanes == 0; });
  if (!recorded)
    chunk.push_back({accessor.access, accessor.lanes, bytes, Use::Read});
  std::copy_n(&data[offset - firstOffset], into.size(), into.begin());
  return Error::success();
}

Error SharedMemory::overwrite(const Accessor &accessor, Use use,
                              uint32_t offset, size_t size) {
  if (Error error = checkAddress(accessor, offset, size))
    return error;
  Chunk &chunk = getChunk(offset);
  uint16_t bytes = getByteMask(offset, size);
  // A conflict with a read is the more telling, and reads come last.
  for (Record &record : llvm::reverse(chunk)) {
    if (!(record.bytes & bytes))
      continue;
    if (Error error = checkOrder(accessor, use, offset, record))
      return error;
    record.bytes &= ~bytes;
  }
  std::erase_if(chunk, [](const Record &record) { return record.bytes == 0; });
  chunk.push_back({accessor.access, accessor.lanes, bytes, use});
  return Error::success();
}

Error SharedMemory::write(const Accessor &accessor, uint32_t offset,
                          llvm::ArrayRef<uint8_t> from) {
  if (Error error = overwrite(accessor, Use::Write, offset, from.size()))
    return error;
  llvm::copy(from, &data[offset - firstOffset]);
  return Error::success();
}

Error SharedMemory::reserveBarrier(const Accessor &accessor, uint32_t offset) {
  return overwrite(accessor, Use::Barrier, offset, sizeof(uint64_t));
}
