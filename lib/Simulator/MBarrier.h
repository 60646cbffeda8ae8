//===- MBarrier.h - A barrier in shared memory ------------------*- C++ -*-===//
//
// Each signal is counted towards a phase when it is issued, and holds that
// phase up until it lands. A signal that could have fallen into either of two
// phases is a fault, so the timing of a correct kernel changes nothing.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_MBARRIER_H
#define QGEMM_LIB_SIMULATOR_MBARRIER_H

#include "SharedMemory.h"

#include <string>

namespace qgemm::sim {

struct Signal {
  int arrivals = 0;
  int64_t expectedBytes = 0;
  int64_t deliveredBytes = 0;
};

class MBarrier {
public:
  /// `initialiser` is one lane.
  MBarrier(BarrierId id, uint32_t offset, int count,
           const Accessor &initialiser);

  /// Notes an `mbarrier_init` fence by these lanes.
  void fenceInit(const Knowledge &knowledge, Lanes lanes);
  /// Notes a warp's arrival at this phase of `clusterSync`.
  void publishInit(const Knowledge &knowledge, Time phase);
  /// Fails unless the initialisation is visible to `user`.
  llvm::Error checkInitialised(const Accessor &user, bool remote) const;

  /// Counts the signal, and ties the end of its access to that of the phase.
  llvm::Error issue(const Accessor &sender, Signal signal);
  /// To be called once for each `issue`.
  void land();

  /// Where the current phase gathers what its waiters will acquire.
  Clock &getPendingClock() { return pending; }
  /// Makes `access` end with the current phase.
  void holdUp(Access &access) const;
  /// The block may not exit until it knows that `access` has ended.
  void outlive(const AccessRef &access) { unobserved.push_back(access); }
  /// The current phase's waiters need cluster scope.
  void requireClusterScope() { clusterScopePhase = phases + 1; }

  bool hasEnded(uint64_t parity) const { return phases % 2 != parity % 2; }
  /// Completes a wait for which `hasEnded` holds.
  llvm::Error acquire(const Site &site, Knowledge &knowledge,
                      bool clusterScope);

  /// Fails if a signal may land after a block that knows this much has exited.
  llvm::Error checkExit(const Site &exit, const Frontier &known) const;

  /// What the current phase lacks.
  std::string describe() const;

private:
  std::string getName() const;

  BarrierId id;
  uint32_t offset;
  int count;
  Lanes initLane;
  AccessRef init;
  AccessRef initFence;

  Time phases = 0;
  Time clusterScopePhase = never;
  /// The sum of the current phase's signals, and how many have yet to land.
  Signal issued;
  int inFlight = 0;
  Clock pending;
  Clock ended;
  std::vector<AccessRef> unobserved;
};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_MBARRIER_H
