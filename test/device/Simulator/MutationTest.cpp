//===- MutationTest.cpp - The simulator misses no wait, fence or barrier --===//
//
// Takes each such op out of a good kernel in turn. A wrong result would not be
// enough: the simulator must name a fault.
//
//===----------------------------------------------------------------------===//

#include "Trial.h"

#include "QThread/QThread.h"
#include "qgemm/Simulator/Fault.h"
#include "qgemm/Simulator/Simulator.h"

using namespace qgemm;
using namespace qgemm::test;
using namespace qgemm::qthread;

namespace qgemm::test {
struct GoodKernel {
  friend std::ostream &operator<<(std::ostream &stream,
                                  const GoodKernel &kernel) {
    return stream << kernel.schedule;
  }

  std::string name;
  Problem problem;
  int64_t m;
  std::string schedule;
  /// One name for each op that others make unnecessary.
  std::vector<std::string> redundant;
  std::string arch = "sm_90a";
};
} // namespace qgemm::test

static std::vector<GoodKernel> listGoodKernels() {
  // The multiplying warps write only after the loading warps have waited.
  const std::string consumerWait = "qthread.grid.wait";
  // The last, in a warp that has already waited for each tile of codes.
  const std::string finalWait = "qthread.cp_async.wait";
  // Before the release of a slot that only wgmma has read.
  const std::string codesRelease = "qthread.sync";
  // One that only lets ptxas reuse the registers of decoded weights.
  const std::string registerWait = "qthread.wgmma.wait";
  // The second in a row, with no register touched since the first.
  const std::string secondFence = "qthread.wgmma.fence";
  // Around the reuse of the epilogue's slot by a warp that loads weights too,
  // and so has waited for a later step to be fenced and released.
  const std::string epilogueFence = "qthread.fence";
  const std::string epilogueWait = "qthread.mbarrier.wait";
  // In a warp that has copied 16-bit scales with plain loads and stores.
  const std::string emptyWait = "qthread.cp_async.wait";

  // One that only keeps ptxas from lifting loads of scales among the wgmmas.
  const std::string scalesHint = "qthread.sync";
  // Before the release of scales that cover K, which follows that of the last
  // codes.
  const std::string scalesRelease = "qthread.sync";

  // Before the release of a slot that an idle warpgroup has not read.
  const std::string idleRelease = "qthread.sync";

  auto block = [](int64_t n, int64_t k) {
    return findScheme("fp8-block")->getProblem(n, k);
  };
  Problem rowMajor = block(32, 384);
  rowMajor.a.scale->blocking.columnMajor = false;
  Problem biased = findScheme("fp8")->getProblem(32, 384);
  biased.bias = ElementType::F32;
  Problem asymmetric = findScheme("w8a8")->getProblem(32, 384);
  asymmetric.a.zero = Scale{ElementType::I32, perRow};
  const std::string narrow =
      "tile = [16, 64, 128], multicast = none, store_buffers = 0, ";
  const std::string plain = "tile = [64, 32, 128], swap = false, split_k = 1, "
                            "multicast = none, store_buffers = 0";
  return {
      {"StagedStores",
       block(128, 384),
       570,
       "tile = [128, 128, 128], swap = false, warpgroups = 2, split_k = 1, "
       "multicast = none, store_buffers = 1",
       {consumerWait, scalesRelease, idleRelease}},
      {"PacedStores",
       block(128, 384),
       320,
       "tile = [64, 128, 128], swap = false, split_k = 1, multicast = none, "
       "store_buffers = 2",
       {consumerWait, scalesRelease, scalesHint}},
      {"Multicast",
       block(64, 384),
       640,
       "tile = [64, 64, 128], swap = false, multicast = b, store_buffers = 0",
       {consumerWait, scalesRelease, scalesHint}},
      {"SplitK",
       block(128, 768),
       16,
       "tile = [16, 64, 128], swap = true, split_k = 2, teams = 1, "
       "store_buffers = 0",
       {consumerWait, scalesHint,
        // With one tile, the slot of its scales is never reused.
        "qthread.sync", "qthread.mbarrier.arrive", epilogueWait}},
      {"OverlappedMmas",
       block(32, 768),
       320,
       "tile = [64, 32, 256], swap = false, partials = 2, split_k = 1, "
       "multicast = none, store_buffers = 0",
       {consumerWait, scalesRelease, secondFence}},
      {"UnalignedCodes",
       block(32, 388),
       320,
       plain,
       {consumerWait, scalesRelease, scalesHint, finalWait}},
      {"DecodedWeights",
       findScheme("w4a16")->getProblem(64, 384),
       32,
       narrow + "split_k = 1",
       {consumerWait, scalesHint, registerWait}},
      {"ActivationZeros",
       asymmetric,
       320,
       plain,
       {consumerWait, codesRelease, codesRelease, epilogueWait}},
      {"SplitIntegerSums",
       findScheme("w4a8-channel")->getProblem(128, 768),
       16,
       narrow + "split_k = 2, teams = 1",
       {consumerWait, registerWait, emptyWait, emptyWait,
        // With one tile, nothing waits for the last slot of codes, or for the
        // epilogue's, which both of its loading warps find empty.
        codesRelease, "qthread.mbarrier.arrive", epilogueFence, "qthread.sync",
        "qthread.mbarrier.arrive", epilogueWait, epilogueWait}},
      {"IntegerScales",
       findScheme("w4a8-group")->getProblem(64, 384),
       48,
       narrow + "split_k = 1",
       {consumerWait, registerWait, epilogueFence, epilogueWait, emptyWait,
        emptyWait}},
      {"WeightsDecodedToFp8",
       findScheme("w4a8-fp8")->getProblem(64, 384),
       48,
       narrow + "split_k = 1",
       {consumerWait, scalesHint}},
      {"RowMajorScales",
       rowMajor,
       320,
       plain,
       {consumerWait, scalesRelease, codesRelease, scalesHint}},
      {"WarpgroupStores",
       block(64, 384),
       570,
       "tile = [128, 64, 128], swap = false, warpgroups = 2, split_k = 1, "
       "multicast = none, store_buffers = 1",
       {consumerWait, scalesRelease, idleRelease}},
      {"SkewedLoop",
       findScheme("w4a16")->getProblem(128, 384),
       96,
       "tile = [32, 128, 64], warpgroups = 1, promote = 0, split_k = 1, "
       "occupancy = 1, store_buffers = 1",
       // Before a tile's first use of the buffer, which the loop's barriers
       // precede.
       {"qthread.sync"},
       "sm_80"},
      {"SplitThroughMemory",
       findScheme("w4a16")->getProblem(64, 768),
       16,
       narrow + "split_k = 3",
       {},
       "sm_80"},
      {"EpilogueScales", biased, 320, plain, {consumerWait, codesRelease}}};
}

static std::vector<mlir::Operation *>
findSynchronisation(const Compilation &kernel) {
  std::vector<mlir::Operation *> ops;
  kernel.getThreadKernel()->walk([&](mlir::Operation *op) {
    if (llvm::isa<SyncOp, FenceOp, GridWaitOp, BarrierInitOp, BarrierArriveOp,
                  BarrierArriveRemoteOp, BarrierWaitOp, CopyAsyncArriveOp,
                  CopyAsyncWaitOp, CopyAsyncCommitOp, CopyAsyncWaitGroupOp,
                  TmaCommitOp, TmaWaitOp, WgmmaFenceOp, WgmmaCommitOp,
                  WgmmaWaitOp>(op))
      ops.push_back(op);
  });
  return ops;
}

/// Tries each timing of copies, with one cluster so that it takes many tiles.
static bool findsFault(const std::shared_ptr<const Compilation> &kernel,
                       const Operands &operands) {
  for (uint64_t seed : {0, 1, 2}) {
    llvm::Expected<Outputs> output =
        runKernel(*createSimulator({.seed = seed, .residentClusters = 1}),
                  kernel, operands);
    if (output)
      continue;
    EXPECT_TRUE(output.errorIsA<sim::Fault>());
    llvm::consumeError(output.takeError());
    return true;
  }
  return false;
}

using Mutation = testing::TestWithParam<GoodKernel>;

TEST_P(Mutation, EachRemovedOpIsNoticed) {
  const GoodKernel &good = GetParam();
  Trial trial{good.problem,
              good.m,
              {.arch = good.arch,
               .expectedM = good.m,
               .schedule = good.schedule + ", stages = 2" +
                           (good.arch == "sm_90a" ? ", wgmma = true" : "")}};
  ASSERT_VALUE(operands, makeRandomOperands(trial.problem, trial.m));
  ASSERT_VALUE(intact, trial.compile());
  ASSERT_FALSE(findsFault(intact, operands));

  size_t count = findSynchronisation(*intact).size();
  ASSERT_GT(count, 3U);
  std::vector<std::string> unnoticed;
  for (size_t index = 0; index < count; ++index) {
    ASSERT_VALUE(mutant, trial.compile());
    mlir::Operation *op = findSynchronisation(*mutant)[index];
    std::string name = op->getName().getStringRef().str();
    if (auto wait = llvm::dyn_cast<WgmmaWaitOp>(op))
      wait->replaceAllUsesWith(wait.getAccumulators());
    op->erase();
    if (!findsFault(mutant, operands))
      unnoticed.push_back(name);
  }
  EXPECT_THAT(unnoticed, testing::IsSubsetOf(good.redundant));
  llvm::outs() << count - unnoticed.size() << " of " << count << " noticed\n";
}

INSTANTIATE_TEST_SUITE_P(Kernels, Mutation,
                         testing::ValuesIn(listGoodKernels()),
                         [](const auto &info) { return info.param.name; });
