//===- MBarrier.cpp - A barrier in shared memory --------------------------===//

#include "MBarrier.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;
using llvm::Error;
using llvm::formatv;

static constexpr int64_t maxPendingBytes = (1 << 20) - 1;

MBarrier::MBarrier(BarrierId id, uint32_t offset, int count,
                   const Accessor &initialiser)
    : id(id), offset(offset), count(count), initLane(initialiser.lanes),
      init(initialiser.access), initFence(llvm::makeIntrusiveRefCnt<Access>(
                                    init->site, init->warp, init->proxy)) {}

std::string MBarrier::getName() const {
  return formatv("the barrier at shared byte {0} of block {1}",
                 offset - SharedMemory::firstOffset, init->site.block);
}

void MBarrier::fenceInit(const Knowledge &knowledge, Lanes lanes) {
  if (knowledge.getWarp() == init->warp && (lanes & initLane))
    initFence->threadTime =
        std::min(initFence->threadTime, knowledge.getTime());
}

void MBarrier::publishInit(const Knowledge &knowledge, Time phase) {
  if (knowledge.getWarp() != init->warp || initFence->threadTime == never)
    return;
  initFence->barrier = clusterSync;
  initFence->barrierTime = std::min(initFence->barrierTime, phase);
}

Error MBarrier::checkInitialised(const Accessor &user, bool remote) const {
  auto fault = [&](FaultKind kind, const char *what) {
    return user.getSite().fault(kind, getName() + what,
                                init->site.withLanes(initLane));
  };
  for (int index : listLanes(user.lanes)) {
    Lanes lane = onlyLane(index);
    if (user.knowledge.isAfter(lane, *initFence, initLane))
      continue;
    if (remote || !user.knowledge.isAfter(lane, *init, initLane))
      return initFence->threadTime == never
                 ? fault(FaultKind::MissingFence,
                         " may not be initialised yet: no mbarrier_init fence "
                         "shows it")
                 : fault(FaultKind::Race, " may not be initialised yet");
    if (user.access->proxy == Access::Proxy::Async &&
        !user.knowledge.isFencedAfter(lane, *init, initLane))
      return fault(
          FaultKind::MissingFence,
          " is used by the async proxy with no fence since its initialisation");
  }
  return Error::success();
}

Error MBarrier::issue(const Accessor &sender, Signal signal) {
  Site site = sender.getSite();
  if (!sender.knowledge.hasSeen(sender.lanes, id, phases))
    return site.fault(signal.deliveredBytes != 0 ? FaultKind::ByteCount
                                                 : FaultKind::Race,
                      formatv("phase {0} of {1} ended without this signal, "
                              "which may also fall into it: "
                              "it expects too little, or a wait is missing",
                              phases - 1, getName()));
  issued.arrivals += signal.arrivals;
  issued.expectedBytes += signal.expectedBytes;
  issued.deliveredBytes += signal.deliveredBytes;
  if (issued.arrivals > count)
    return site.fault(FaultKind::Race, "one arrival too many: " + describe());
  if (issued.expectedBytes > maxPendingBytes)
    return site.fault(FaultKind::ByteCount,
                      formatv("a phase can expect at most {0} bytes: {1}",
                              maxPendingBytes, describe()));
  if (issued.arrivals == count && issued.deliveredBytes > issued.expectedBytes)
    return site.fault(FaultKind::ByteCount,
                      "more bytes come than are expected: " + describe());
  ++inFlight;
  holdUp(*sender.access);
  // Even a signal that orders no memory comes after the phases that caused it.
  pending.known.barriers.join(
      sender.knowledge.getPhases(llvm::countr_zero(sender.lanes)));
  return Error::success();
}

void MBarrier::holdUp(Access &access) const {
  access.barrier = id;
  access.barrierTime = phases + 1;
}

void MBarrier::land() {
  if (--inFlight > 0 || issued.arrivals < count ||
      issued.deliveredBytes < issued.expectedBytes)
    return;
  issued = {};
  pending.known.barriers.raise(id, ++phases);
  ended = pending;
}

Error MBarrier::acquire(const Site &site, Knowledge &knowledge,
                        bool clusterScope) {
  if (phases == clusterScopePhase && !clusterScope)
    return site.fault(FaultKind::MissingFence,
                      "the wait needs cluster scope, as " + getName() +
                          " counts remote stores");
  knowledge.acquire(site.lanes, ended);
  std::erase_if(unobserved, [&](const AccessRef &access) {
    return access->barrierTime <= phases;
  });
  return Error::success();
}

Error MBarrier::checkExit(const Site &exit, const Frontier &known) const {
  for (const AccessRef &access : unobserved)
    if (!access->isBefore(known, access->site.lanes))
      return exit.fault(FaultKind::EarlyExit,
                        "the block may exit before a signal reaches " +
                            getName(),
                        access->site);
  return Error::success();
}

std::string MBarrier::describe() const {
  return formatv(
      "phase {0} of {1} has {2} of {3} arrivals and {4} of {5} bytes", phases,
      getName(), issued.arrivals, count, issued.deliveredBytes,
      issued.expectedBytes);
}
