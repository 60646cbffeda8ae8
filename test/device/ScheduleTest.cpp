//===- ScheduleTest.cpp - The schedules that the cost model offers --------===//

#include "Flavors.h"
#include "Suite.h"

#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Simulator/Simulator.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Parallel.h"

#include <map>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static std::vector<std::string> getRanking(const Problem &problem, int64_t m) {
  return take(rankSchedules(problem, getOptions(m)));
}

/// For each schedule, the values of M to run it on.
using Plan = std::map<std::string, std::vector<int64_t>>;

static void expectCorrect(const Problem &problem, const Plan &plan) {
  Device &device = getDevice();
  std::vector<Plan::value_type> entries(plan.begin(), plan.end());
  std::vector<std::unique_ptr<DeviceKernel>> kernels(entries.size());
  parallelFor(0, entries.size(), [&](size_t index) {
    const auto &[schedule, sizes] = entries[index];
    auto compilation = compile(problem, sizes.front(), schedule);
    auto kernel =
        compilation ? device.load(*compilation) : compilation.takeError();
    EXPECT_EQ(getMessage(std::move(kernel).moveInto(kernels[index])), "")
        << schedule;
  });

  Operands layer = take(makeRandomOperands(problem, 1));
  for (auto [entry, kernel] : zip_equal(entries, kernels)) {
    if (!kernel)
      continue;
    for (int64_t m : entry.second) {
      Operands operands = take(redrawActivations(layer, m));
      EXPECT_TRUE(isCorrect(operands, runAll(*kernel, operands)))
          << entry.first;
    }
  }
}

/// Takes every `step`th M from 1 to 256.
static void expectPicksToBeCorrect(const Problem &problem, int step = 1) {
  std::vector<std::string> picks(255 / step + 1);
  parallelFor(0, picks.size(), [&](size_t index) {
    picks[index] = getRanking(problem, index * step + 1).front();
  });
  Plan plan;
  for (auto [index, schedule] : enumerate(picks)) {
    std::vector<int64_t> &sizes = plan[schedule];
    // The simulator takes only the least and the greatest M of each pick.
    if (!isOnGpu() && sizes.size() == 2)
      sizes.pop_back();
    sizes.push_back(index * step + 1);
  }
  expectCorrect(problem, plan);
}

namespace {
class Picks : public testing::TestWithParam<int> {};
} // namespace

TEST_P(Picks, AreCorrectForEveryMTo256) {
  expectPicksToBeCorrect(getProblem("fp8-block", 256, GetParam()));
}

TEST_P(Picks, ForInt4WeightsAreCorrectForEveryMTo256) {
  for (bool transposed : {false, true})
    expectPicksToBeCorrect(findScheme("w4a16")->getProblem(
                               256, GetParam(), {.transposed = transposed}),
                           isOnGpu() ? 1 : 51);
}

TEST_P(Picks, ForEightBitActivationsAreCorrectForEveryMTo256) {
  for (StringRef scheme : {"w8a8", "w4a8-channel", "w4a8-group", "w4a8-fp8"})
    expectPicksToBeCorrect(getProblem(scheme, 256, GetParam()),
                           isOnGpu() ? 1 : 85);
}

INSTANTIATE_TEST_SUITE_P(Schedules, Picks, testing::Values(512, 640, 1024),
                         testing::PrintToStringParamName());

static void expectASampleToBeCorrect(const Problem &problem, uint64_t draws,
                                     ArrayRef<int64_t> sizes = {5, 100, 700}) {
  Plan plan;
  for (int64_t m : sizes) {
    std::vector<std::string> ranking = getRanking(problem, m);
    plan[ranking.front()].push_back(m);
    for (uint64_t draw = 0; draw < draws; ++draw)
      plan[ranking[scramble(draw) % ranking.size()]].push_back(m);
  }
  expectCorrect(problem, plan);
}

TEST(Schedules, TilesMayCrossBlocksOfScales) {
  Plan plan;
  for (int width : {72, 96, 144, 160, 176, 192})
    plan[formatv("tile = [64, {0}, 128], swap = false", width)] = {40};
  for (int origin : {0, 40, 96}) {
    Problem problem = getProblem("fp8-block", 712, 256);
    problem.b.scale->blocking.rows.origin = origin;
    expectCorrect(problem, plan);
  }
}

TEST(Schedules, HalfOfAPairMayLiePastTheLastRow) {
  if (!getArchitecture().hasClusters)
    GTEST_SKIP() << "only a cluster multicasts";
  Plan plan;
  for (StringRef operand : {"a", "b"})
    plan[formatv("tile = [128, 128, 128], multicast = {0}", operand)] = {
        1, 64, 128, 264, 320};
  expectCorrect(getProblem("fp8-block", 256, 256), plan);
}

TEST(Schedules, ASampleOfTheWholeRankingIsCorrect) {
  SKIP_WITHOUT_GPU("the simulator has a property test of its own");
  for (StringRef scheme : {"fp8-block", "fp8"})
    expectASampleToBeCorrect(getProblem(scheme, 1096, 2064), 16);
}

TEST_P(EachFlavor, ASampleOfTheWholeRankingIsCorrect) {
  SKIP_WITHOUT_GPU("the simulator has a property test of its own");
  expectASampleToBeCorrect(getProblem(1096, 2064), 3);
}

/// A layer of each kind that has experts or an ending.
static std::vector<Problem> getLayers(StringRef scheme, int64_t n, int64_t k) {
  std::vector<Problem> layers;
  for (MoeLayout moeLayout :
       {MoeLayout::None, MoeLayout::Masked, MoeLayout::Contiguous})
    for (Ending ending : {Ending::None, Ending::Gate, Ending::GateToFp8})
      if (moeLayout != MoeLayout::None || ending != Ending::None)
        layers.push_back(
            withExperts(Flavor{"", scheme, {.ending = ending}}.getProblem(n, k),
                        moeLayout, 4));
  return layers;
}

TEST(Schedules, ASampleOfTheRankingOfExpertsAndEndingsIsCorrect) {
  for (StringRef scheme : {"fp8-block", "w4a8-group", "w4a16"}) {
    for (const Problem &problem :
         getLayers(scheme, 2 * 272, isOnGpu() ? 1040 : 384)) {
      if (isOnGpu())
        expectASampleToBeCorrect(problem, 3);
      else
        expectASampleToBeCorrect(problem, 2, {20});
    }
  }
}

/// Each block takes several tiles of `layer`.
static void expectPacedStores(const Problem &layer,
                              const std::string &schedule) {
  std::unique_ptr<Device> simulator = createSimulator({.residentClusters = 1});
  Device &device = isOnGpu() ? getDevice() : *simulator;
  for (MoeLayout moeLayout :
       {MoeLayout::None, MoeLayout::Masked, MoeLayout::Contiguous}) {
    Problem problem = withExperts(layer, moeLayout, 3);
    int64_t m = isOnGpu()                            ? 40000
                : moeLayout == MoeLayout::Contiguous ? 512
                                                     : 140;
    Operands operands = take(makeRandomOperands(problem, m));
    auto kernel = take(device.load(take(compile(
        problem, getOptions(m, schedule + ", split_k = 1", "sm_90a")))));
    EXPECT_TRUE(isCorrect(operands, run(*kernel, operands, device)))
        << schedule << ", K = " << layer.k;
  }
}

TEST(PacedStores, TakeFewerOrMoreStepsThanParts) {
  for (int64_t k : {128, 384, 1152}) {
    expectPacedStores(getProblem("fp8-block", 200, k),
                      "tile = [128, 128, 128], swap = false, warpgroups = 1, "
                      "store_buffers = 4");
    expectPacedStores(
        getProblem("w4a16", 200, k),
        "tile = [128, 128, 128], warpgroups = 2, store_buffers = 2");
  }
}

static void expectNoSlowdown(const Problem &problem, int64_t m,
                             const std::string &schedule = "") {
  std::shared_ptr<const Compilation> compilation =
      take(compile(problem, m, schedule));
  SCOPED_TRACE(formatv("M = {0}, {1} in\n{2}", m, compilation->getSchedule(),
                       take(reprint(problem)).text)
                   .str());
  std::string log = take(GpuImage::build(*compilation)).log;
  EXPECT_THAT(log, testing::HasSubstr("bytes spill stores"));
  EXPECT_EQ(findSlowdowns(log), "");
}

TEST_P(EachForm, NeverSpills) {
  if (!findPtxas())
    GTEST_SKIP() << "needs ptxas";
  expectNoSlowdown(getProblem(2048), 4096);
  expectNoSlowdown(withExperts(getProblem(7168), MoeLayout::Masked, 6), 2048);
}

TEST(Schedules, TheWidestPromotedTilesDoNotSpill) {
  if (!findPtxas() || !getArchitecture().hasWgmma)
    GTEST_SKIP() << "needs ptxas and wgmma";
  for (int width : {192, 200, 208})
    expectNoSlowdown(getProblem("fp8", 8320, 4096), 2304,
                     formatv("tile = [128, {0}, 128], swap = false, "
                             "warpgroups = 2, store_buffers = 1",
                             width));
}

TEST(Schedules, ChosenSumsLeaveRoomForTheirAddresses) {
  if (!findPtxas() || !getArchitecture().hasWgmma)
    GTEST_SKIP() << "needs ptxas and wgmma";
  for (int64_t m : {1216, 2688})
    expectNoSlowdown(getProblem("bf16", 5120, 17408), m);
  expectNoSlowdown(getProblem("w4a8", 5120, 17408), 336);
}

namespace {
class ChosenKernels : public testing::TestWithParam<const char *> {};
} // namespace

TEST_P(ChosenKernels, NeitherSpillNorSerialise) {
  if (!findPtxas())
    GTEST_SKIP() << "needs ptxas";
  std::vector<bench::Trial> suite =
      bench::getStandardSuite(take(bench::Subject::parse(GetParam())));
  KernelQueue kernels(bench::getJobs(suite));
  for (auto [index, trial] : enumerate(suite)) {
    const KernelQueue::Entry &entry = kernels.get(index);
    SCOPED_TRACE(formatv("-m {0} -n {1} -k {2} --schedule '{3}'", trial.shape.m,
                         trial.shape.n, trial.shape.k, entry.schedule)
                     .str());
    ASSERT_TRUE(entry.image) << entry.failure;
    // Without this line in the log, finding no spill would mean nothing.
    EXPECT_THAT(entry.image->log, testing::HasSubstr("bytes spill stores"));
    EXPECT_EQ(findSlowdowns(entry.image->log), "");
  }
}

TEST_P(ChosenKernels, WithExpertsOrAnEndingNeitherSpillNorSerialise) {
  if (!findPtxas())
    GTEST_SKIP() << "needs ptxas";
  bench::Subject subject = take(bench::Subject::parse(GetParam()));
  std::vector<std::pair<Problem, int64_t>> cases;
  for (Problem problem : getLayers(subject.scheme->name, 4096, 7168)) {
    problem.transposed = subject.transposed;
    if (!problem.transposed || problem.gate == GatedActivation::None)
      for (int64_t m : {16, 1024})
        cases.emplace_back(problem, m);
  }
  parallelForEach(cases, [](const std::pair<Problem, int64_t> &each) {
    expectNoSlowdown(each.first, each.second);
  });
}

INSTANTIATE_TEST_SUITE_P(Schedules, ChosenKernels,
                         testing::Values("fp8-block", "fp8", "w8a8",
                                         "w4a8-channel", "w4a8-group",
                                         "w4a8-fp8", "w4a16", "w4a16-t",
                                         "w8a16", "w8a16-fp8", "nvfp4-a16",
                                         "mxfp4-a16", "mxfp4-fp8", "bf16",
                                         "w3a16", "nf4-a16", "mxfp8"),
                         [](const auto &info) {
                           std::string name = info.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });
