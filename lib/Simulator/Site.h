//===- Site.h - Who executes what, for messages -----------------*- C++ -*-===//

#ifndef QGEMM_LIB_SIMULATOR_SITE_H
#define QGEMM_LIB_SIMULATOR_SITE_H

#include "Program.h"
#include "qgemm/Simulator/Fault.h"

#include "llvm/ADT/Twine.h"
#include "llvm/ADT/bit.h"

namespace qgemm::sim {

/// The lanes of a set, lowest first.
inline llvm::SmallVector<int, warpSize> listLanes(Lanes lanes) {
  llvm::SmallVector<int, warpSize> list;
  for (; lanes != 0; lanes &= lanes - 1)
    list.push_back(llvm::countr_zero(lanes));
  return list;
}

constexpr Lanes onlyLane(int lane) { return Lanes{1} << lane; }

/// An instruction as some lanes of one warp execute it.
struct Site {
  const Instruction *instruction = nullptr;
  /// In the grid.
  int block = 0;
  /// In the block.
  int warp = 0;
  Lanes lanes = 0;

  Site withLanes(Lanes some) const { return {instruction, block, warp, some}; }

  /// A line, after a line break, that names the threads and the op.
  std::string describe() const;
  llvm::Error fault(FaultKind kind, const llvm::Twine &message) const;
  /// For a fault between this site and an earlier one.
  llvm::Error fault(FaultKind kind, const llvm::Twine &message,
                    const Site &earlier) const;
};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_SITE_H
