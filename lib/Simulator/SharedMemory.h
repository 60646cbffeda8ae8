//===- SharedMemory.h - A block's checked shared memory ---------*- C++ -*-===//

#ifndef QGEMM_LIB_SIMULATOR_SHAREDMEMORY_H
#define QGEMM_LIB_SIMULATOR_SHAREDMEMORY_H

#include "Causality.h"

#include "llvm/ADT/ArrayRef.h"

namespace qgemm::sim {

/// Moves the 16-byte chunks of each 128 bytes, as TMA and `wgmma` do for a
/// swizzle that is `width` bytes wide, or none.
constexpr uint32_t swizzle(uint32_t address, int width) {
  if (width == 0)
    return address;
  uint32_t line = address / 128 % (width / 16);
  return address ^ line * 16;
}

/// The lanes on whose behalf an access touches some bytes.
struct Accessor {
  const AccessRef &access;
  const Knowledge &knowledge;
  Lanes lanes;

  Site getSite() const { return access->site.withLanes(lanes); }
};

/// Remembers the last write of each byte and the reads since then. Data moves
/// when an access is issued: if any other moment until its end would have given
/// another result, that is a race.
class SharedMemory {
public:
  /// The most that one call reads or writes.
  static constexpr uint32_t chunkBytes = 16;
  /// The hardware keeps the first bytes for itself.
  static constexpr uint32_t firstOffset = 1024;

  explicit SharedMemory(int bytes)
      : data(bytes), chunks(llvm::divideCeil(bytes, chunkBytes)) {}

  /// The size is a power of two, and `offset` must be a multiple of it.
  llvm::Error read(const Accessor &accessor, uint32_t offset,
                   llvm::MutableArrayRef<uint8_t> into);
  llvm::Error write(const Accessor &accessor, uint32_t offset,
                    llvm::ArrayRef<uint8_t> from);
  /// Writes 8 bytes that nothing may read or write afterwards.
  llvm::Error reserveBarrier(const Accessor &accessor, uint32_t offset);

private:
  enum class Use : uint8_t { Read, Write, Barrier };

  /// An access to some bytes of a chunk.
  struct Record {
    AccessRef access;
    Lanes lanes;
    uint16_t bytes;
    Use use;
  };
  using Chunk = std::vector<Record>;

  llvm::Error checkAddress(const Accessor &accessor, uint32_t offset,
                           size_t size) const;
  static llvm::Error checkOrder(const Accessor &accessor, Use use,
                                uint32_t offset, const Record &earlier);
  llvm::Error overwrite(const Accessor &accessor, Use use, uint32_t offset,
                        size_t size);
  Chunk &getChunk(uint32_t offset) {
    return chunks[(offset - firstOffset) / chunkBytes];
  }

  std::vector<uint8_t> data;
  std::vector<Chunk> chunks;
};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_SHAREDMEMORY_H
