//===- Warp.cpp - Steps a warp through the program ------------------------===//
//
// Lanes that diverge take the two sides of an `if` one after the other, and
// rejoin at its end.
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"
#include "Ops.h"

#include "llvm/Support/MathExtras.h"

using namespace qgemm;
using namespace qgemm::sim;
using llvm::Error;

void AsyncGroups::wait(uint64_t pending, Time Access::*end, Time now) {
  if (committed > pending)
    ended = std::max<uint32_t>(ended, committed - pending);
  for (; !accesses.empty() && hasEnded(accesses.front().second);
       accesses.pop_front())
    (*accesses.front().first).*end = now;
}

Warp::Warp(Block &block, int index)
    : block(block), index(index),
      knowledge(block.rank * block.cluster.grid.program.threads / warpSize +
                index),
      registers(block.cluster.grid.program.registerCount),
      registerStates(registers.size()) {
  if (!block.cluster.grid.program.overlaps)
    executeGridWait(*this);
}

const Instruction &Warp::getInstruction() const {
  return block.cluster.grid.program.instructions[next];
}

Site Warp::getSite() const {
  return {&getInstruction(),
          block.cluster.id * block.cluster.grid.program.clusterSize +
              block.rank,
          index, active};
}

AccessRef Warp::startAccess(Access::Proxy proxy, Lanes lanes) const {
  return llvm::makeIntrusiveRefCnt<Access>(getSite().withLanes(lanes),
                                           knowledge.getWarp(), proxy);
}

AccessRef Warp::makeAccess(Lanes lanes) const {
  AccessRef access = startAccess(Access::Proxy::Generic, lanes);
  access->threadTime = knowledge.getTime();
  return access;
}

Error Warp::converge() const {
  if (active != allLanes)
    return getSite().fault(FaultKind::Divergence,
                           "the whole warp must execute this op");
  return Error::success();
}

Error Warp::convergeGroup(std::array<uint64_t, 2> operands) {
  if (Error error = converge())
    return error;
  Warpgroup &group = block.warpgroups[index / warpsPerGroup];
  size_t position = groupOps++ - group.finishedOps;
  if (position == group.ops.size())
    group.ops.push_back({getSite(), operands});
  Warpgroup::Op &op = group.ops[position];
  if (op.site.instruction != &getInstruction() || op.operands != operands)
    return getSite().fault(FaultKind::Divergence,
                           "the warps of a warpgroup must execute the same op "
                           "on the same operands",
                           op.site);
  if (++op.warps == warpsPerGroup) {
    group.ops.pop_front();
    ++group.finishedOps;
  }
  return Error::success();
}

/// Checks and notes the register accesses of an op other than `wgmma`.
static Error accessRegisters(Warp &warp, const Instruction &instruction) {
  for (Register operand : instruction.operands) {
    RegisterState &state = warp.registerStates[operand];
    if (state.writer) {
      Site writer = warp.getSite();
      writer.instruction = state.writer;
      return warp.getSite().fault(FaultKind::AccumulatorInFlight,
                                  "the result of a wgmma is read before a "
                                  "wgmma.wait has covered and returned it",
                                  writer);
    }
    state.fencesAtAccess = warp.mmaFences;
  }
  for (Register result : instruction.results)
    warp.registerStates[result] = {.fencesAtAccess = warp.mmaFences};
  return Error::success();
}

template <typename Predicate>
static Lanes filterActive(const Warp &warp, Predicate predicate) {
  Lanes lanes = 0;
  for (int lane = 0; lane < warpSize; ++lane)
    lanes |= Lanes{predicate(lane)} << lane;
  return lanes & warp.active;
}

static void move(Warp &warp, Register from, Register to) {
  warp.registerStates[to] = warp.registerStates[from];
  if (warp.active == allLanes) {
    warp.registers[to] = warp.registers[from];
    return;
  }
  for (int lane : listLanes(warp.active))
    warp.registers[to][lane] = warp.registers[from][lane];
}

static Error executeControlFlow(Warp &warp, const Instruction &instruction) {
  auto getSigned = [&](size_t operand, int lane) {
    return llvm::SignExtend64(warp.getOperand(operand, lane),
                              instruction.operandType.bits);
  };
  auto narrow = [&](Lanes lanes) {
    warp.active = lanes;
    warp.next = lanes == 0 ? instruction.value : warp.next + 1;
    return Error::success();
  };

  switch (instruction.opcode) {
  case Opcode::Move:
    move(warp, instruction.operands.front(), instruction.results.front());
    break;
  case Opcode::If: {
    Lanes taken = filterActive(
        warp, [&](int lane) { return warp.getOperand(0, lane) != 0; });
    warp.scopes.emplace_back(warp.active, warp.active & ~taken);
    return narrow(taken);
  }
  case Opcode::Else:
    return narrow(warp.scopes.back().second);
  case Opcode::Loop:
    warp.scopes.emplace_back(warp.active, 0);
    break;
  case Opcode::LoopTest:
    return narrow(filterActive(warp, [&](int lane) {
      return instruction.flag
                 ? warp.getOperand(0, lane) < warp.getOperand(1, lane)
                 : getSigned(0, lane) < getSigned(1, lane);
    }));
  case Opcode::LoopNext:
    for (int lane : listLanes(warp.active)) {
      int64_t step = getSigned(1, lane);
      if (step <= 0 || getSigned(0, lane) >
                           llvm::maxIntN(instruction.operandType.bits) - step)
        return warp.getSite()
            .withLanes(onlyLane(lane))
            .fault(FaultKind::Undefined,
                   "the loop's step is not positive, or its counter overflows");
      warp.registers[instruction.operands.front()][lane] =
          (getSigned(0, lane) + step) &
          llvm::maxUIntN(instruction.operandType.bits);
    }
    warp.next = instruction.value;
    return Error::success();
  case Opcode::Rejoin:
    warp.active = warp.scopes.pop_back_val().first;
    break;
  default:
    llvm_unreachable("not control flow");
  }
  ++warp.next;
  return Error::success();
}

static uint64_t getParameter(const Launch &launch, size_t index) {
  const ParameterValue &parameter = launch.parameters[index];
  if (const auto *word = std::get_if<int32_t>(&parameter))
    return static_cast<uint32_t>(*word);
  const auto *wide = std::get_if<int64_t>(&parameter);
  return wide ? *wide : index;
}

static Error execute(Warp &warp, const Instruction &instruction) {
  Cluster &cluster = warp.block.cluster;
  auto setLanes = [&](auto getValue) {
    for (int lane = 0; lane < warpSize; ++lane)
      warp.registers[instruction.results.front()][lane] = getValue(lane);
  };
  auto setAll = [&](uint64_t value) {
    warp.registers[instruction.results.front()].fill(value);
  };

  switch (instruction.opcode) {
  case Opcode::Parameter:
    setAll(getParameter(cluster.grid.launch, instruction.value));
    break;
  case Opcode::ThreadId:
    setLanes([&](int lane) { return warp.index * warpSize + lane; });
    break;
  case Opcode::ClusterRank:
    setAll(warp.block.rank);
    break;
  case Opcode::ClusterId:
    setAll(cluster.id);
    break;
  case Opcode::ClusterCount:
    setAll(cluster.grid.launch.blocks / cluster.grid.program.clusterSize);
    break;
  case Opcode::SharedBase:
    setAll(warp.block.getWindow() + SharedMemory::firstOffset);
    break;
  case Opcode::Uniform:
    setAll(warp.getOperand(0, 0));
    return warp.converge();
  case Opcode::Shuffle: {
    // The result may take the place of an operand.
    std::array<uint64_t, warpSize> taken{};
    for (int lane = 0; lane < warpSize; ++lane)
      taken[lane] = warp.getOperand(
          0, static_cast<int>(warp.getOperand(1, lane) % warpSize));
    setLanes([&](int lane) { return taken[lane]; });
    return warp.converge();
  }
  case Opcode::Reduce: {
    uint32_t total = 0;
    for (uint32_t value : warp.registers[instruction.operands.front()])
      total = instruction.flag ? std::max(total, value) : total + value;
    setAll(total);
    return warp.converge();
  }
  case Opcode::Elect:
    setLanes([](int lane) { return lane == 0; });
    return warp.converge();
  case Opcode::Exit:
    return executeExit(warp);
  case Opcode::SyncWarp:
    return executeSyncWarp(warp);
  case Opcode::SyncWarpgroup:
    return executeSyncWarpgroup(warp);
  case Opcode::SyncBlock:
    return executeSyncBlock(warp);
  case Opcode::SyncFirst:
    return executeSyncFirst(warp);
  case Opcode::SyncCluster:
    return executeSyncCluster(warp);
  case Opcode::FenceAsyncProxy:
    warp.knowledge.fenceAsyncProxy(warp.active);
    break;
  case Opcode::FenceBarrierInit:
    executeFenceBarrierInit(warp);
    break;
  case Opcode::SetRegisters:
    return executeSetRegisters(warp);
  case Opcode::GridWait:
    executeGridWait(warp);
    break;
  case Opcode::Load:
    return executeLoad(warp);
  case Opcode::Store:
    return executeStore(warp);
  case Opcode::Count:
    return executeCount(warp);
  case Opcode::LoadMatrix:
    return executeLoadMatrix(warp);
  case Opcode::StoreMatrix:
    return executeStoreMatrix(warp);
  case Opcode::StoreRemote:
    return executeStoreRemote(warp);
  case Opcode::CopyAsync:
    return executeCopyAsync(warp);
  case Opcode::CopyAsyncArrive:
    return executeCopyAsyncArrive(warp);
  case Opcode::CopyAsyncCommit:
    executeCopyAsyncCommit(warp);
    break;
  case Opcode::CopyAsyncWaitGroup:
    executeCopyAsyncWaitGroup(warp);
    break;
  case Opcode::CopyAsyncWait:
    executeCopyAsyncWait(warp);
    break;
  case Opcode::BarrierInit:
    return executeBarrierInit(warp);
  case Opcode::BarrierArrive:
    return executeBarrierArrive(warp);
  case Opcode::BarrierArriveRemote:
    return executeBarrierArriveRemote(warp);
  case Opcode::BarrierWait:
  case Opcode::BarrierTest:
    return executeBarrierWait(warp);
  case Opcode::TmaLoad:
    return executeTmaLoad(warp);
  case Opcode::TmaStore:
    return executeTmaStore(warp);
  case Opcode::TmaCommit:
    executeTmaCommit(warp);
    break;
  case Opcode::TmaWait:
    executeTmaWait(warp);
    break;
  case Opcode::Mma:
    return executeMma(warp);
  case Opcode::WgmmaFence:
    return executeWgmmaFence(warp);
  case Opcode::Wgmma:
    return executeWgmma(warp);
  case Opcode::WgmmaCommit:
    return executeWgmmaCommit(warp);
  case Opcode::WgmmaWait:
    return executeWgmmaWait(warp);
  default:
    llvm_unreachable("arithmetic or control flow");
  }
  return Error::success();
}

Error Warp::advance() {
  blocked = false;
  while (true) {
    const Instruction &instruction = getInstruction();
    Opcode opcode = instruction.opcode;
    // These three pass on an accumulator in flight.
    if (!llvm::is_contained({Opcode::Move, Opcode::Wgmma, Opcode::WgmmaWait},
                            opcode))
      if (Error error = accessRegisters(*this, instruction))
        return error;

    if (opcode <= Opcode::LastArithmetic) {
      if (Lanes undefined = evaluate(instruction, registers) & active)
        return getSite().withLanes(undefined).fault(
            FaultKind::Undefined, "a division by zero, or one that overflows");
      ++next;
    } else if (opcode <= Opcode::LastControlFlow) {
      if (Error error = executeControlFlow(*this, instruction))
        return error;
    } else {
      Error error = execute(*this, instruction);
      if (!blocked && !exited)
        ++next;
      return error;
    }
  }
}
