//===- Causality.h - Which accesses a thread is ordered after ---*- C++ -*-===//
//
// Vector clocks over the threads, warps and barriers of one cluster. A race is
// found from what the threads have synchronised with, not from a wrong result,
// so it does not depend on the two accesses meeting in this run.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_CAUSALITY_H
#define QGEMM_LIB_SIMULATOR_CAUSALITY_H

#include "Site.h"

#include "llvm/ADT/IntrusiveRefCntPtr.h"

#include <limits>
#include <vector>

namespace qgemm::sim {

/// A warp's count of its releases, or a barrier's count of its ended phases.
using Time = uint32_t;
inline constexpr Time never = std::numeric_limits<Time>::max();

/// Numbers the barriers of a cluster.
using BarrierId = uint32_t;
/// The previous kernel's end is the first phase of an imaginary barrier.
inline constexpr BarrierId previousKernel = 0;
/// Each `sync cluster` is a phase of another.
inline constexpr BarrierId clusterSync = 1;

/// For each of a set of agents, the latest time that is known to have passed.
class Times {
public:
  Time operator[](size_t agent) const {
    return agent < times.size() ? times[agent] : 0;
  }
  void raise(size_t agent, Time time);
  void join(const Times &other);

private:
  std::vector<Time> times;
};

struct Frontier {
  /// By the index of the thread or warp in the cluster. A warp's time is that
  /// of the latest of its threads.
  Times threads;
  Times warps;
  Times barriers;

  void join(const Frontier &other);
};

struct Clock {
  Frontier known;
  /// The part of `known` that has since passed through an async-proxy fence.
  Frontier fenced;

  void join(const Clock &other);
};

/// One instruction's use of shared memory. It lasts from its issue until one of
/// the three moments below; whoever knows of one of them comes after it.
struct Access : llvm::RefCountedBase<Access> {
  enum class Proxy : uint8_t { Generic, Async };

  Access(const Site &site, int warp, Proxy proxy)
      : site(site), warp(warp), proxy(proxy) {}

  Site site;
  /// In the cluster.
  int warp;
  Proxy proxy;

  /// When each lane knew that its own part had ended.
  Time threadTime = never;
  /// When each lane knew that the whole warp's had.
  Time warpTime = never;
  /// The end of a barrier's phase that it held up.
  BarrierId barrier = previousKernel;
  Time barrierTime = never;

  /// Whether `frontier` knows that the part of these lanes has ended.
  bool isBefore(const Frontier &frontier, Lanes lanes) const;
};

using AccessRef = llvm::IntrusiveRefCntPtr<Access>;

/// What each lane of a warp is ordered after. That lanes run in step here gives
/// them no order: only synchronisation does.
class Knowledge {
public:
  /// `warp` counts from the start of the cluster.
  explicit Knowledge(int warp) : warp(warp) {}

  int getWarp() const { return warp; }
  Time getTime() const { return now; }

  /// Adds all that these lanes know and have done to `clock`.
  void release(Lanes lanes, Clock &clock);
  void acquire(Lanes lanes, const Clock &clock);
  void fenceAsyncProxy(Lanes lanes);

  /// Whether all of `lanes` come after the part of `access` by `accessLanes`.
  bool isAfter(Lanes lanes, const Access &access, Lanes accessLanes) const;
  /// Likewise, with an async-proxy fence on the way.
  bool isFencedAfter(Lanes lanes, const Access &access,
                     Lanes accessLanes) const;
  /// Whether all of `lanes` know that `barrier` has ended this many phases.
  bool hasSeen(Lanes lanes, BarrierId barrier, Time phases) const;
  /// The phases that a lane has seen end.
  const Times &getPhases(int lane) const;

private:
  /// Lanes that have acquired the same things share a clock.
  struct Group {
    Lanes lanes;
    Clock clock;
  };

  /// Makes each group lie wholly inside or outside `lanes`.
  void splitGroups(Lanes lanes);

  int warp;
  Time now = 1;
  llvm::SmallVector<Group, 2> groups{Group{allLanes, {}}};
  /// When each lane last executed an async-proxy fence.
  std::array<Time, warpSize> fenceTimes{};
};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_CAUSALITY_H
