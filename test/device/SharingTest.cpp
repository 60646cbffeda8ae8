//===- SharingTest.cpp - Blocks that share a tile, and idle warpgroups ----===//

#include "Flavors.h"
#include "Simulator/Trial.h"

#include "qgemm/Compiler/Edit.h"
#include "qgemm/Simulator/Simulator.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

namespace {
class Sharing : public testing::Test {
  void SetUp() override {
    if (!getArchitecture().hasWgmma)
      GTEST_SKIP() << "needs wgmma and clusters";
  }
};
} // namespace

static void expectCorrect(const Problem &problem, ArrayRef<int64_t> sizes,
                          const std::string &schedule) {
  ASSERT_VALUE(kernel, loadKernel(problem, sizes.front(), schedule));
  for (int64_t m : sizes) {
    Operands operands = take(makeRandomOperands(problem, m));
    EXPECT_TRUE(isCorrect(operands, runAll(*kernel, operands)))
        << schedule << ", M = " << m;
  }
}

/// `source` has 256 outputs in a row.
static void expectHalves(const Source &source, const std::string &schedule) {
  SCOPED_TRACE(schedule);
  ASSERT_VALUE(kernel, compile(source, 128, schedule + ", split_k = 1"));
  const KernelInfo &info = kernel->getKernelInfo();
  ASSERT_TRUE(info.halves);
  int across = divideCeilSigned(256, info.workColumns);
  // An H100 and this simulator both have a wave and then a few items.
  int down = isOnGpu() ? 132 / info.clusterSize / across + 2 : 3;
  std::unique_ptr<Device> few =
      createSimulator({.residentClusters = 2 * across});
  Operands operands = take(
      makeRandomOperands(take(summarize(source)), down * info.workRows - 7));
  ASSERT_VALUE(halved,
               runKernel(isOnGpu() ? getDevice() : *few, kernel, operands));
  EXPECT_TRUE(isCorrect(operands, halved));
  if (isOnGpu())
    return;
  ASSERT_VALUE(whole, runKernel(getDevice(), kernel, operands));
  EXPECT_TRUE(haveSameBits(operands, halved, whole));
}

TEST_F(Sharing, ALastWaveIsHalvedAndKeepsItsBits) {
  Problem problem = getProblem("w4a16", 256, 256);
  problem.bias = ElementType::BF16;
  for (std::string knobs :
       {"tile = [96, 128, 128], warpgroups = 2, store_buffers = 0",
        "tile = [96, 128, 128], warpgroups = 2, store_buffers = 3",
        "tile = [96, 128, 64], warpgroups = 2, multicast = a",
        "tile = [104, 192, 128], warpgroups = 3, store_buffers = 1",
        "tile = [96, 256, 128], warpgroups = 4"})
    expectHalves(problem, knobs + ", promote = 0");
  expectHalves(getProblem("w8a8", 256, 256),
               "tile = [128, 128, 128], swap = false, warpgroups = 2, "
               "multicast = b");
  expectHalves(
      Flavor{"", "w4a16", {.ending = Ending::Gate}}.getProblem(512, 256),
      "tile = [96, 128, 64], warpgroups = 2, promote = 0");
}

TEST_F(Sharing, ALastWaveIsHalvedUnderAnEpilogueWithInputs) {
  Source source = take(append(getProblem("bf16", 256, 128), {"", R"(
    !rows = tensor<?x256xbf16>
    func.func @f(%y: !rows, %earlier: tensor<?x40xf32>, %residual: !rows) -> !rows {
      %sum = qgemm.reduce add %earlier : tensor<?x40xf32> -> tensor<?x1xf32>
      %h = qgemm.map %y, %sum, %residual : !rows, tensor<?x1xf32>, !rows -> !rows {
      ^bb0(%value: f32, %factor: f32, %r: f32):
        %added = math.fma %value, %factor, %r : f32
        qgemm.yield %added
      }
      return %h : !rows
    })"},
                              1));
  for (std::string swap : {"true", "false"})
    expectHalves(source,
                 "tile = [128, 128, 64], warpgroups = 2, swap = " + swap);
}

TEST_F(Sharing, WarpgroupsPastTheLastRowIdle) {
  Problem problem = getProblem("fp8-block", 256, 512);
  for (std::string knobs :
       {"tile = [128, 160, 128], warpgroups = 2",
        "tile = [192, 128, 128], warpgroups = 3, split_k = 2",
        "tile = [256, 64, 128], warpgroups = 2"})
    expectCorrect(problem, {64, 65, 257}, knobs + ", swap = false");
}

TEST_F(Sharing, SplitSumsMayLieOverSpentTiles) {
  for (auto [scheme, knobs] :
       {std::pair("fp8-block", "tile = [192, 128, 128], swap = false, "
                               "warpgroups = 3, split_k = 2, stages = 4"),
        // The inbox is larger than those tiles.
        std::pair("w8a8", "tile = [256, 96, 128], swap = false, "
                          "warpgroups = 4, split_k = 4, stages = 4"),
        std::pair("w4a16", "tile = [168, 192, 128], warpgroups = 3, "
                           "split_k = 4, stages = 3"),
        std::pair("w4a16", "tile = [96, 64, 128], warpgroups = 1, "
                           "split_k = 2, teams = 2, stages = 4, "
                           "store_buffers = 0")}) {
    Problem problem = getProblem(scheme, 200, 1280);
    ASSERT_VALUE(kernel, compile(problem, 150, knobs));
    // Blocks that split K arrive remotely only to meet.
    EXPECT_THAT(take(kernel->emitPtx()),
                testing::HasSubstr("mbarrier.arrive.shared::cluster"))
        << knobs;
    expectCorrect(problem, {150}, knobs);
  }
}
