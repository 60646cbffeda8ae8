//===- SyncOps.cpp - Ops on warps, blocks and the grid --------------------===//

#include "Ops.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;
using llvm::Error;

void Rendezvous::endIfComplete() {
  if (arrived < expected)
    return;
  arrived = 0;
  ++generation;
  ended = pending;
}

Error qgemm::sim::executeSyncWarp(Warp &warp) {
  if (Error error = warp.converge())
    return error;
  Clock clock;
  warp.knowledge.release(allLanes, clock);
  warp.knowledge.acquire(allLanes, clock);
  return Error::success();
}

/// `publish` adds to `rendezvous.pending` when the warp arrives.
static Error meet(Warp &warp, Rendezvous &rendezvous,
                  llvm::function_ref<void()> publish) {
  if (!warp.awaitedGeneration) {
    if (Error error = warp.converge())
      return error;
    publish();
    warp.awaitedGeneration = rendezvous.generation + 1;
    ++rendezvous.arrived;
    rendezvous.endIfComplete();
  }
  warp.blocked = rendezvous.generation != warp.awaitedGeneration;
  if (!warp.blocked) {
    warp.awaitedGeneration.reset();
    warp.knowledge.acquire(allLanes, rendezvous.ended);
  }
  return Error::success();
}

static Error meetAndOrder(Warp &warp, Rendezvous &rendezvous) {
  return meet(warp, rendezvous,
              [&] { warp.knowledge.release(allLanes, rendezvous.pending); });
}

Error qgemm::sim::executeSyncWarpgroup(Warp &warp) {
  Rendezvous &rendezvous =
      warp.block.groupRendezvous[warp.index / warpsPerGroup];
  rendezvous.expected = warpsPerGroup;
  return meetAndOrder(warp, rendezvous);
}

Error qgemm::sim::executeSyncBlock(Warp &warp) {
  return meetAndOrder(warp, warp.block.rendezvous);
}

Error qgemm::sim::executeSyncFirst(Warp &warp) {
  Rendezvous &rendezvous = warp.block.firstWarps;
  if (!warp.awaitedGeneration) {
    int warps = static_cast<int>(warp.getInstruction().value);
    if (warp.index >= warps)
      return warp.getSite().fault(
          FaultKind::Undefined,
          llvm::formatv("this sync is for the first {0} warps", warps));
    if (rendezvous.arrived > 0 && rendezvous.expected != warps)
      return warp.getSite().fault(
          FaultKind::Undefined,
          llvm::formatv("other warps wait at a sync of {0} warps, not {1}",
                        rendezvous.expected, warps));
    rendezvous.expected = warps;
  }
  return meetAndOrder(warp, rendezvous);
}

Error qgemm::sim::executeSyncCluster(Warp &warp) {
  // The arrival is relaxed: it releases only fenced initialisations.
  Rendezvous &rendezvous = warp.block.cluster.rendezvous;
  return meet(warp, rendezvous, [&] {
    Time phase = rendezvous.generation + 1;
    rendezvous.pending.known.barriers.raise(clusterSync, phase);
    for (auto &[offset, barrier] : warp.block.barriers)
      barrier.publishInit(warp.knowledge, phase);
  });
}

Error qgemm::sim::executeSetRegisters(Warp &warp) {
  bool increases = warp.getInstruction().flag;
  int count = static_cast<int>(warp.getInstruction().value);
  int growth = count - warp.registerBudget;
  if (increases ? growth < 0 : growth > 0)
    return warp.getSite().fault(
        FaultKind::Undefined, llvm::formatv("cannot {0} {1} registers to {2}",
                                            increases ? "increase" : "decrease",
                                            warp.registerBudget, count));
  warp.blocked = growth > warp.block.spareRegisters;
  if (warp.blocked)
    return Error::success();
  warp.block.spareRegisters -= growth;
  warp.registerBudget = count;
  return warp.convergeGroup();
}

void qgemm::sim::executeGridWait(Warp &warp) {
  Clock clock;
  clock.known.barriers.raise(previousKernel, 1);
  warp.knowledge.acquire(warp.active, clock);
}

static Error checkBlockExit(const Block &block, const Site &exit) {
  for (const Warpgroup &group : block.warpgroups)
    if (!group.ops.empty())
      return group.ops.front().site.fault(
          FaultKind::Divergence, "the whole warpgroup must execute this op");
  for (const auto &[offset, barrier] : block.barriers)
    if (Error error = barrier.checkExit(exit, block.atExit.known))
      return error;
  return Error::success();
}

/// Null if all of the warp's asynchronous work is known to have ended.
static const Access *findUnfinished(const Warp &warp) {
  for (const auto &[lane, stores] : warp.tmaStores)
    if (const Access *store = stores.getOldest())
      return store;
  for (const auto &[lane, copies] : warp.committedCopies)
    if (const Access *copy = copies.getOldest())
      return copy;
  for (const std::vector<AccessRef> &copies : warp.copies)
    for (const AccessRef &copy : copies)
      if (!warp.knowledge.isAfter(copy->site.lanes, *copy, copy->site.lanes))
        return copy.get();
  return warp.mmas.getOldest();
}

Error qgemm::sim::executeExit(Warp &warp) {
  if (const Access *unfinished = findUnfinished(warp))
    return warp.getSite().fault(
        FaultKind::EarlyExit,
        "a thread exits while work that it began may still use shared memory",
        unfinished->site);

  Block &block = warp.block;
  warp.exited = true;
  warp.knowledge.release(allLanes, block.atExit);
  for (Rendezvous *rendezvous :
       {&block.rendezvous, &block.cluster.rendezvous}) {
    --rendezvous->expected;
    rendezvous->endIfComplete();
  }
  return block.hasExited() ? checkBlockExit(block, warp.getSite())
                           : Error::success();
}
