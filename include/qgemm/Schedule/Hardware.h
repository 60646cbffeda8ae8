//===- Hardware.h - What a kernel is scheduled for --------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_HARDWARE_H
#define QGEMM_SCHEDULE_HARDWARE_H

#include "qgemm/Base/Architecture.h"

#include <algorithm>

namespace qgemm {

struct Target {
  /// Decides which schedules are legal.
  const Architecture *architecture = &getDefaultArchitecture();
  /// Decides which is fastest. It runs `architecture`, but may be newer.
  GpuModel card = architecture->typicalCard;

  const Rates &getRates() const {
    return chooseArchitecture(card.capability)->rates;
  }
};

} // namespace qgemm

/// What every architecture that has the feature agrees on.
namespace qgemm::hardware {

inline constexpr int warpThreads = 32;
inline constexpr int warpgroupWarps = 4;
inline constexpr int warpgroupThreads = warpgroupWarps * warpThreads;
inline constexpr int maxClusterSize = 8;

/// A `wgmma` is `mmaRows` x n, over `mmaBytes` of K, with n a multiple of
/// `mmaColumnStep`.
inline constexpr int mmaRows = 64;
inline constexpr int mmaBytes = 32;
inline constexpr int mmaColumnStep = 8;

/// The longest side of a TMA box, and the widest `wgmma`.
inline constexpr int maxTileSide = 256;
inline constexpr int tmaAlignment = 16;
/// The widest swizzle, in bytes.
inline constexpr int slabBytes = 128;
inline constexpr int barrierBytes = 8;
/// What Hopper's L2 keeps while other bytes stream through it. With more to
/// keep, those are evicted before they are used, and streaming is slower.
inline constexpr int keptCacheBytes = 20 << 20;

/// Registers for each thread, before and after the one loading warpgroup hands
/// its spare ones to those that multiply.
struct RegisterSplit {
  int entry;
  int producer;
  int consumer;
};

inline constexpr int mostRegisters = 248;

/// A thread's registers, if an SM's are shared evenly.
constexpr int shareRegisters(int warpgroups, int occupancy) {
  constexpr int perMultiprocessor = 65536;
  return std::min(mostRegisters,
                  perMultiprocessor /
                      (warpgroups * warpgroupThreads * occupancy) / 8 * 8);
}

constexpr RegisterSplit splitRegisters(int consumers, int occupancy) {
  constexpr int leastForProducer = 32;
  int warpgroups = consumers + 1;
  int entry = shareRegisters(warpgroups, occupancy);
  if (entry == mostRegisters)
    return {entry, entry, entry};
  int pool = entry * warpgroups;
  int consumer =
      std::min(mostRegisters, (pool - leastForProducer) / consumers / 8 * 8);
  return {entry, pool - consumer * consumers, consumer};
}

} // namespace qgemm::hardware

#endif // QGEMM_SCHEDULE_HARDWARE_H
