//===- Architecture.h - What each target can do -----------------*- C++ -*-===//
//
// Passes ask an architecture for a feature or a limit, and never for its name.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BASE_ARCHITECTURE_H
#define QGEMM_BASE_ARCHITECTURE_H

#include "qgemm/Base/Result.h"

#include <span>
#include <string_view>

namespace qgemm {

/// The GPU that schedules are chosen for. They are correct on any other.
struct GpuModel {
  /// The compute capability: 86 for 8.6.
  int capability = 0;
  int multiprocessors = 0;

  bool operator==(const GpuModel &) const = default;
};

/// Whether a cubin for one compute capability runs on a card of another.
inline bool runsCubin(int cubin, int card) {
  // Orin is a Tegra, which takes no cubin of a discrete card.
  constexpr int orin = 87;
  return card == cubin || (card > cubin && card / 10 == cubin / 10 &&
                           card != orin && cubin != orin);
}

/// How fast a typical card is.
struct Rates {
  double megahertz;
  /// From DRAM.
  double bytesPerMicrosecond;
  /// An SM's multiply-adds of 16-bit values in a cycle. Bytes go twice as fast.
  int multiplyAdds;
  /// The share of those that `mma.sync` reaches.
  double synchronousShare = 1;
};

struct Architecture {
  std::string_view name;
  /// Its capability is the least that runs this architecture's code.
  GpuModel typicalCard;
  Rates rates;
  /// The PTX that its kernels declare, unless `mma.sync` multiplies FP8.
  int ptxVersion;
  /// Of an SM. Each resident block gives up one.
  int sharedKibibytes;
  int mostBlocks;

  /// Products of FP8, and conversions to it.
  bool hasFp8 = false;
  bool hasWgmma = false;
  /// With the barriers that count its bytes, and `setmaxnreg`.
  bool hasTma = false;
  bool hasClusters = false;
  bool hasStoreMatrix = false;
  bool hasDependentLaunch = false;

  /// A block's bytes of shared memory, if `occupancy` blocks share an SM.
  int getSharedLimit(int occupancy) const {
    return (sharedKibibytes / occupancy - 1) * 1024;
  }
  /// Whether a card runs this architecture's cubins as they are.
  bool assemblesFor(int capability) const {
    return runsCubin(typicalCard.capability, capability);
  }
  /// Whether it can run its PTX. No later card has `wgmma`.
  bool runsOn(int capability) const {
    return hasWgmma ? capability == typicalCard.capability
                    : capability >= typicalCard.capability;
  }
};

/// From the oldest to the newest.
std::span<const Architecture> getArchitectures();

/// The one that is compiled for when there is no card to ask.
const Architecture &getDefaultArchitecture();

/// Refuses an unknown name, and lists the known ones.
Result<const Architecture *> findArchitecture(std::string_view name);

/// The newest that runs on such a card; null if none does.
const Architecture *chooseArchitecture(int capability);

} // namespace qgemm

#endif // QGEMM_BASE_ARCHITECTURE_H
