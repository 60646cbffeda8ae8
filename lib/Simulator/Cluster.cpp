//===- Cluster.cpp - Interleaves the warps of a cluster -------------------===//

#include "Machine.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;
using llvm::Error;

/// The registers per thread at entry. `ptxas` takes all that the occupancy
/// allows, but no more than the largest `set_registers` asks for.
static int getEntryRegisters(const Program &program) {
  constexpr int registersPerSm = 65536;
  uint64_t largest = 0;
  for (const Instruction &instruction : program.instructions)
    if (instruction.opcode == Opcode::SetRegisters)
      largest = std::max(largest, instruction.value);
  return std::min(registersPerSm / (program.threads * program.occupancy) / 8 *
                      8,
                  static_cast<int>(largest));
}

Block::Block(Cluster &cluster, int rank)
    : cluster(cluster), rank(rank), memory(cluster.grid.program.sharedBytes) {
  const Program &program = cluster.grid.program;
  rendezvous.expected = program.threads / warpSize;
  warpgroups.resize(llvm::divideCeil(rendezvous.expected, warpsPerGroup));
  int registers = getEntryRegisters(program);
  for (int index = 0; index < rendezvous.expected; ++index)
    warps.emplace_back(*this, index).registerBudget = registers;
}

Cluster::Cluster(Grid &grid, int id)
    : grid(grid), id(id), random(grid.seed << 32 ^ id),
      timing(static_cast<Timing>(grid.seed % 3)) {
  for (int rank = 0; rank < grid.program.clusterSize; ++rank)
    rendezvous.expected += blocks.emplace_back(*this, rank).rendezvous.expected;
}

void Cluster::landSignals(size_t count) {
  for (; count > 0; --count) {
    std::swap(signals[choose(signals.size())], signals.back());
    signals.back()->land();
    signals.pop_back();
  }
}

llvm::Expected<bool> Cluster::takeTurn(Warp &warp) {
  // Turns of very different lengths let one warp get far ahead of the others.
  size_t length = size_t{1} << choose(10);
  bool changed = !warp.blocked;
  for (size_t op = 0; op < length && !warp.exited; ++op) {
    if (Error error = warp.advance())
      return error;
    if (warp.blocked)
      break;
    changed = true;
    if (timing == Timing::Early)
      landSignals(signals.size());
  }
  if (timing == Timing::Random && !signals.empty() && choose(4) == 0) {
    landSignals(1 + choose(signals.size()));
    return true;
  }
  return changed;
}

Error Cluster::run() {
  std::vector<Warp *> warps;
  for (Block &block : blocks)
    for (Warp &warp : block.warps)
      warps.push_back(&warp);

  // The warps after the first `candidates` have found themselves blocked since
  // anything last changed.
  size_t candidates = warps.size();
  while (!warps.empty() && id < grid.firstAbandoned) {
    if (candidates == 0) {
      if (signals.empty())
        return reportDeadlock();
      // Landing half at once keeps thousands of small copies cheap.
      landSignals(llvm::divideCeil(signals.size(), 2));
      candidates = warps.size();
    }
    std::swap(warps[choose(candidates)], warps[candidates - 1]);
    Warp *warp = warps[--candidates];
    llvm::Expected<bool> changed = takeTurn(*warp);
    if (!changed)
      return changed.takeError();
    if (warp->exited)
      std::erase(warps, warp);
    if (*changed)
      candidates = warps.size();
  }
  return Error::success();
}

static std::string describeWait(const Warp &warp) {
  if (warp.awaitedBarrier)
    return warp.awaitedBarrier->describe();
  if (warp.awaitedGeneration)
    return "other warps never reach their sync";
  return llvm::formatv(
      "the block has {0} spare registers for each thread of a warp",
      warp.block.spareRegisters);
}

Error Cluster::reportDeadlock() const {
  std::string text = "no warp can go on";
  for (const Block &block : blocks) {
    const Warp *last = nullptr;
    for (const Warp &warp : block.warps) {
      if (warp.exited)
        continue;
      if (!last || last->next != warp.next ||
          last->awaitedBarrier != warp.awaitedBarrier)
        text += "\n" + describeWait(warp) + warp.getSite().describe();
      else
        text += llvm::formatv("\n    and warp {0}", warp.index);
      last = &warp;
    }
  }
  return llvm::make_error<Fault>(FaultKind::Deadlock, text);
}
