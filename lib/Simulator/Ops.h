//===- Ops.h - The qthread ops that have effects ----------------*- C++ -*-===//
//
// Each `execute` function executes the warp's current instruction in its active
// lanes.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_OPS_H
#define QGEMM_LIB_SIMULATOR_OPS_H

#include "Machine.h"

namespace qgemm::sim {

// SyncOps.cpp
llvm::Error executeSyncWarp(Warp &warp);
llvm::Error executeSyncWarpgroup(Warp &warp);
llvm::Error executeSyncBlock(Warp &warp);
llvm::Error executeSyncFirst(Warp &warp);
llvm::Error executeSyncCluster(Warp &warp);
llvm::Error executeSetRegisters(Warp &warp);
void executeGridWait(Warp &warp);
llvm::Error executeExit(Warp &warp);

// BarrierOps.cpp
llvm::Error executeBarrierInit(Warp &warp);
void executeFenceBarrierInit(Warp &warp);
llvm::Error executeBarrierArrive(Warp &warp);
llvm::Error executeBarrierArriveRemote(Warp &warp);
/// Also `mbarrier.test`.
llvm::Error executeBarrierWait(Warp &warp);
/// The block of this rank, which must still be running.
llvm::Expected<Block &> findBlock(Warp &warp, const Site &site, uint64_t rank);
/// Sends `signal` to the barrier that lies in `target` where `address` lies in
/// the warp's own block.
llvm::Expected<MBarrier &> sendSignal(Warp &warp, const Accessor &sender,
                                      Block &target, uint64_t address,
                                      Signal signal);

// MemoryOps.cpp
llvm::Error executeLoad(Warp &warp);
llvm::Error executeStore(Warp &warp);
llvm::Error executeLoadMatrix(Warp &warp);
llvm::Error executeStoreMatrix(Warp &warp);
llvm::Error executeStoreRemote(Warp &warp);
llvm::Error executeCopyAsync(Warp &warp);
llvm::Error executeCopyAsyncArrive(Warp &warp);
void executeCopyAsyncWait(Warp &warp);
void executeCopyAsyncCommit(Warp &warp);
void executeCopyAsyncWaitGroup(Warp &warp);
llvm::Error executeCount(Warp &warp);

// TmaOps.cpp
llvm::Error executeTmaLoad(Warp &warp);
llvm::Error executeTmaStore(Warp &warp);
void executeTmaCommit(Warp &warp);
void executeTmaWait(Warp &warp);

// MmaOps.cpp
llvm::Error executeMma(Warp &warp);
llvm::Error executeWgmmaFence(Warp &warp);
llvm::Error executeWgmma(Warp &warp);
llvm::Error executeWgmmaCommit(Warp &warp);
llvm::Error executeWgmmaWait(Warp &warp);

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_OPS_H
