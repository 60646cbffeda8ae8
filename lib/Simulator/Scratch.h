//===- Scratch.h - The order among blocks that share memory -----*- C++ -*-===//
//
// Only a counter orders one block after another. A word of scratch space is
// written once, released by a count, and read after that count or a later one.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_SCRATCH_H
#define QGEMM_LIB_SIMULATOR_SCRATCH_H

#include "SharedMemory.h"

#include "llvm/ADT/DenseMap.h"

#include <mutex>

namespace qgemm::sim {

/// A counter's address, and how many counts the whole launch had made before.
struct Ticket {
  uint64_t counter = 0;
  uint64_t time = 0;
};

/// What one warp has done to scratch space.
struct ScratchHistory {
  struct Write {
    AccessRef access;
    Lanes lanes;
    uint64_t address;
  };
  std::vector<Write> unreleased;
  /// The warp's last count, and the lane that made it.
  AccessRef count;
  Ticket ticket;
};

/// Shared by the clusters. Accesses are matched by their first byte.
class Scratch {
public:
  llvm::Error write(ScratchHistory &warp, const Accessor &accessor,
                    uint64_t address);
  llvm::Error read(const ScratchHistory &warp, const Accessor &accessor,
                   uint64_t address);
  /// The caller holds `mutex`.
  void count(ScratchHistory &warp, const Accessor &accessor, uint64_t counter);

  std::mutex mutex;

private:
  /// For each write, the count that released it, if any has.
  llvm::DenseMap<uint64_t, Ticket> writes;
  uint64_t counts = 0;
};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_SCRATCH_H
