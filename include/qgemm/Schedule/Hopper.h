//===- Hopper.h - Limits of sm_90a ------------------------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_HOPPER_H
#define QGEMM_SCHEDULE_HOPPER_H

#include <algorithm>

namespace qgemm::hopper {

/// Of an H100 SXM. Schedules are chosen for it, and are correct on any other.
inline constexpr int multiprocessors = 132;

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

/// An SM has 228 KiB, of which each resident block gives up one.
constexpr int getSharedLimit(int occupancy) {
  return (228 / occupancy - 1) * 1024;
}

/// Registers for each thread, before and after the one loading warpgroup hands
/// its spare ones to those that multiply.
struct RegisterSplit {
  int entry;
  int producer;
  int consumer;
};

constexpr RegisterSplit splitRegisters(int consumers, int occupancy) {
  constexpr int perMultiprocessor = 65536;
  constexpr int most = 248;
  constexpr int leastForProducer = 32;
  int warpgroups = consumers + 1;
  int entry = perMultiprocessor / (warpgroups * warpgroupThreads * occupancy);
  if (entry >= most)
    return {most, most, most};
  entry = entry / 8 * 8;
  int pool = entry * warpgroups;
  int consumer = std::min(most, (pool - leastForProducer) / consumers / 8 * 8);
  return {entry, pool - consumer * consumers, consumer};
}

} // namespace qgemm::hopper

#endif // QGEMM_SCHEDULE_HOPPER_H
