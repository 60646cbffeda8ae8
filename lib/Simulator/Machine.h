//===- Machine.h - The state of a running cluster ---------------*- C++ -*-===//

#ifndef QGEMM_LIB_SIMULATOR_MACHINE_H
#define QGEMM_LIB_SIMULATOR_MACHINE_H

#include "GlobalMemory.h"
#include "MBarrier.h"
#include "Scratch.h"

#include <atomic>
#include <deque>
#include <map>
#include <random>

namespace qgemm::sim {

struct Block;
class Cluster;

/// What all clusters of a launch share.
struct Grid {
  const Program &program;
  const Launch &launch;
  GlobalMemory memory;
  uint64_t seed;
  /// Clusters from this one on may stop, because an earlier one has a fault.
  std::atomic<int> firstAbandoned;
  std::atomic<uint64_t> multiplyAdds = 0;
  std::atomic<uint64_t> loadedBytes = 0;
  Scratch scratch{};
};

/// Asynchronous accesses that are committed and waited for in groups.
class AsyncGroups {
public:
  void add(AccessRef access) {
    accesses.emplace_back(std::move(access), committed);
  }
  /// The number of the group that `add` adds to.
  uint32_t getOpenGroup() const { return committed; }
  void commit() { ++committed; }
  /// Ends all but the newest `pending` groups, setting `end` in each access.
  void wait(uint64_t pending, Time Access::*end, Time now);
  bool hasEnded(uint32_t group) const { return group < ended; }
  /// Null if every access has ended.
  const Access *getOldest() const {
    return accesses.empty() ? nullptr : accesses.front().first.get();
  }

private:
  std::deque<std::pair<AccessRef, uint32_t>> accesses;
  uint32_t committed = 0;
  uint32_t ended = 0;
};

/// What `wgmma` needs to know about a register.
struct RegisterState {
  /// Set from a `wgmma`'s issue until a wait returns its result.
  const Instruction *writer = nullptr;
  uint32_t group = 0;
  /// How many `wgmma.fence`s had been executed at the last other access.
  uint32_t fencesAtAccess = 0;
};

/// A `sync` of a block or a cluster. As in the hardware, warps that have exited
/// are not waited for.
struct Rendezvous {
  int expected = 0;
  int arrived = 0;
  Time generation = 0;
  Clock pending;
  Clock ended;

  void endIfComplete();
};

struct Warp {
  Warp(Block &block, int index);

  Block &block;
  /// In the block.
  int index;
  Knowledge knowledge;

  size_t next = 0;
  Lanes active = allLanes;
  /// For each `if` or loop that the warp is in, the lanes that entered it and
  /// those that have yet to take the `else`.
  llvm::SmallVector<std::pair<Lanes, Lanes>> scopes;
  bool exited = false;

  /// An op that cannot finish sets this, and is executed again later.
  bool blocked = false;
  const MBarrier *awaitedBarrier = nullptr;
  std::optional<Time> awaitedGeneration;

  std::vector<LaneValues> registers;
  std::vector<RegisterState> registerStates;
  int registerBudget = 0;

  /// Each lane's copies, before and after it commits them.
  std::array<std::vector<AccessRef>, warpSize> copies;
  std::map<int, AsyncGroups> committedCopies;
  ScratchHistory scratch;
  std::map<int, AsyncGroups> tmaStores;
  AsyncGroups mmas;
  uint32_t mmaFences = 0;
  uint32_t mmaFencesAtWait = 0;
  /// How many warpgroup-wide ops this warp has executed.
  size_t groupOps = 0;

  const Instruction &getInstruction() const;
  Site getSite() const;
  uint64_t getOperand(size_t operand, int lane) const {
    return registers[getInstruction().operands[operand]][lane];
  }
  /// An access by the current instruction that has not ended.
  AccessRef startAccess(Access::Proxy proxy, Lanes lanes) const;
  /// One that each lane finishes before its next instruction.
  AccessRef makeAccess(Lanes lanes) const;

  /// For an op that the whole warp executes at once.
  llvm::Error converge() const;
  /// For an op that the whole warpgroup executes, with these same operands.
  llvm::Error convergeGroup(std::array<uint64_t, 2> operands = {});

  /// Executes up to and including the next `qthread` op.
  llvm::Error advance();
};

/// The warpgroup-wide ops that some of its warps have yet to execute.
struct Warpgroup {
  struct Op {
    Site site;
    std::array<uint64_t, 2> operands;
    int warps = 0;
  };
  std::deque<Op> ops;
  size_t finishedOps = 0;
};

struct Block {
  Block(Cluster &cluster, int rank);

  Cluster &cluster;
  int rank;
  std::deque<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  SharedMemory memory;
  std::map<uint32_t, MBarrier> barriers;
  Rendezvous rendezvous;
  /// That of `sync_first`, which does wait for warps that have exited.
  Rendezvous firstWarps;
  std::array<Rendezvous, 8> groupRendezvous;
  /// In registers per thread, summed over warps.
  int spareRegisters = 0;
  /// What the warps knew when they exited.
  Clock atExit;

  bool hasExited() const { return rendezvous.expected == 0; }
  /// A shared address carries its block's rank in the top byte.
  uint32_t getWindow() const { return static_cast<uint32_t>(rank) << 24; }
  uint32_t toOffset(uint64_t address) const {
    return static_cast<uint32_t>(address) - getWindow();
  }
};

class Cluster {
public:
  Cluster(Grid &grid, int id);

  llvm::Error run();

  /// Lands a signal that `barrier` has counted, some time after the current op.
  void send(MBarrier &barrier) { signals.push_back(&barrier); }

  Grid &grid;
  int id;
  std::deque<Block> blocks;
  Rendezvous rendezvous;
  BarrierId lastBarrier = clusterSync;

private:
  enum class Timing : uint8_t { Random, Early, Late };

  size_t choose(size_t count) { return random() % count; }
  void landSignals(size_t count);
  /// Returns whether anything changed that a blocked warp might wait for.
  llvm::Expected<bool> takeTurn(Warp &warp);
  llvm::Error reportDeadlock() const;

  std::mt19937_64 random;
  Timing timing;
  std::vector<MBarrier *> signals;
};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_MACHINE_H
