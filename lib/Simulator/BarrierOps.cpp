//===- BarrierOps.cpp - Ops on barriers in shared memory ------------------===//

#include "Ops.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;
using llvm::Error;
using llvm::Expected;

Expected<Block &> qgemm::sim::findBlock(Warp &warp, const Site &site,
                                        uint64_t rank) {
  std::deque<Block> &blocks = warp.block.cluster.blocks;
  if (rank >= blocks.size())
    return site.fault(FaultKind::OutOfBounds,
                      llvm::formatv("rank {0} is not in a cluster of {1}", rank,
                                    blocks.size()));
  if (blocks[rank].hasExited())
    return site.fault(
        FaultKind::EarlyExit,
        llvm::formatv("the block of rank {0} has already exited", rank));
  return blocks[rank];
}

static Expected<MBarrier &> findBarrier(Warp &warp, const Accessor &user,
                                        Block &target, uint64_t address) {
  uint32_t offset = warp.block.toOffset(address);
  auto found = target.barriers.find(offset);
  if (found == target.barriers.end())
    return user.getSite().fault(
        FaultKind::UnwrittenRead,
        llvm::formatv("the block of rank {0} has initialised no barrier at "
                      "shared byte {1}",
                      target.rank,
                      int64_t{offset} - SharedMemory::firstOffset));
  if (Error error =
          found->second.checkInitialised(user, &target != &warp.block))
    return error;
  return found->second;
}

/// The caller must make the signal land.
static Expected<MBarrier &> issueSignal(Warp &warp, const Accessor &sender,
                                        Block &target, uint64_t address,
                                        Signal signal) {
  Expected<MBarrier &> barrier = findBarrier(warp, sender, target, address);
  if (!barrier)
    return barrier;
  if (Error error = barrier->issue(sender, signal))
    return error;
  return barrier;
}

Expected<MBarrier &> qgemm::sim::sendSignal(Warp &warp, const Accessor &sender,
                                            Block &target, uint64_t address,
                                            Signal signal) {
  Expected<MBarrier &> barrier =
      issueSignal(warp, sender, target, address, signal);
  if (barrier) {
    barrier->outlive(sender.access);
    warp.block.cluster.send(*barrier);
  }
  return barrier;
}

Error qgemm::sim::executeBarrierInit(Warp &warp) {
  Block &block = warp.block;
  AccessRef access = warp.makeAccess(warp.active);
  for (int lane : listLanes(warp.active)) {
    Accessor accessor{access, warp.knowledge, onlyLane(lane)};
    uint32_t offset = block.toOffset(warp.getOperand(0, lane));
    if (Error error = block.memory.reserveBarrier(accessor, offset))
      return error;
    block.barriers.try_emplace(offset, ++block.cluster.lastBarrier, offset,
                               warp.getInstruction().value, accessor);
  }
  return Error::success();
}

void qgemm::sim::executeFenceBarrierInit(Warp &warp) {
  for (auto &[offset, barrier] : warp.block.barriers)
    barrier.fenceInit(warp.knowledge, warp.active);
}

/// Groups the active lanes by the values of the instruction's operands.
static llvm::SmallVector<Lanes> groupByOperands(const Warp &warp) {
  llvm::SmallVector<Lanes> groups;
  for (Lanes rest = warp.active; rest != 0; rest &= ~groups.back()) {
    Lanes same = rest;
    for (Register operand : warp.getInstruction().operands) {
      const LaneValues &values = warp.registers[operand];
      for (int lane = 0; lane < warpSize; ++lane)
        if (values[lane] != values[llvm::countr_zero(rest)])
          same &= ~onlyLane(lane);
    }
    groups.push_back(same);
  }
  return groups;
}

Error qgemm::sim::executeBarrierArrive(Warp &warp) {
  for (Lanes lanes : groupByOperands(warp)) {
    AccessRef access = warp.makeAccess(lanes);
    int arrivals = llvm::popcount(lanes);
    auto bytes = static_cast<int64_t>(warp.getInstruction().value);
    if (warp.getInstruction().operands.size() > 1)
      bytes -=
          static_cast<int32_t>(warp.getOperand(1, llvm::countr_zero(lanes)));
    Expected<MBarrier &> barrier =
        issueSignal(warp, {access, warp.knowledge, lanes}, warp.block,
                    warp.getOperand(0, llvm::countr_zero(lanes)),
                    {.arrivals = arrivals, .expectedBytes = arrivals * bytes});
    if (!barrier)
      return barrier.takeError();
    warp.knowledge.release(lanes, barrier->getPendingClock());
    barrier->land();
  }
  return Error::success();
}

Error qgemm::sim::executeBarrierArriveRemote(Warp &warp) {
  for (Lanes lanes : groupByOperands(warp)) {
    int lane = llvm::countr_zero(lanes);
    AccessRef access = warp.makeAccess(lanes);
    Expected<Block &> target =
        findBlock(warp, access->site, warp.getOperand(1, lane));
    if (!target)
      return target.takeError();
    Expected<MBarrier &> barrier = sendSignal(
        warp, {access, warp.knowledge, lanes}, *target,
        warp.getOperand(0, lane), {.arrivals = llvm::popcount(lanes)});
    if (!barrier)
      return barrier.takeError();
    warp.knowledge.release(lanes, barrier->getPendingClock());
  }
  return Error::success();
}

Error qgemm::sim::executeBarrierWait(Warp &warp) {
  const Instruction &instruction = warp.getInstruction();
  AccessRef access = warp.makeAccess(warp.active);
  llvm::SmallVector<std::pair<Lanes, MBarrier *>> waits;
  for (Lanes lanes : groupByOperands(warp)) {
    int lane = llvm::countr_zero(lanes);
    uint64_t parity = warp.getOperand(1, lane);
    if (parity > 1)
      return access->site.fault(FaultKind::Undefined, "the parity is " +
                                                          llvm::Twine(parity) +
                                                          ", not 0 or 1");
    Expected<MBarrier &> barrier =
        findBarrier(warp, {access, warp.knowledge, lanes}, warp.block,
                    warp.getOperand(0, lane));
    if (!barrier)
      return barrier.takeError();
    bool ended = barrier->hasEnded(parity);
    if (ended)
      waits.emplace_back(lanes, &*barrier);
    if (instruction.opcode == Opcode::BarrierTest) {
      for (int tester : listLanes(lanes))
        warp.registers[instruction.results.front()][tester] = ended;
    } else if (!ended) {
      warp.blocked = true;
      warp.awaitedBarrier = &*barrier;
      return Error::success();
    }
  }
  warp.awaitedBarrier = nullptr;
  for (auto [lanes, barrier] : waits)
    if (Error error = barrier->acquire(access->site.withLanes(lanes),
                                       warp.knowledge, instruction.flag))
      return error;
  return Error::success();
}
