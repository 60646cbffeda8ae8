//===- ArchitectureTest.cpp - Kernels for Ampere and Ada ------------------===//
//
// The random trials draw these architectures too, and QGEMM_ARCH turns any
// other test on one.
//
//===----------------------------------------------------------------------===//

#include "Flavors.h"

#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Compiler/KernelPlan.h"
#include "qgemm/Compiler/KernelQueue.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static std::unique_ptr<DeviceKernel> load(const Source &source, int64_t m,
                                          const std::string &schedule) {
  return take(getDevice().load(
      take(compile(source, getOptions(m, schedule, "sm_80")))));
}

TEST(SkewedLoop, TakesFewerTripsThanStages) {
  for (int64_t k : {16, 64, 130, 256, 320}) {
    Operands operands =
        take(makeRandomOperands(getProblem("w4a16", 72, k), 19));
    auto kernel = load(*operands.kernel, 19,
                       "tile = [16, 64, 64], stages = 5, split_k = 1");
    EXPECT_TRUE(isCorrect(operands, run(*kernel, operands))) << k;
  }
}

TEST(SkewedLoop, LoadsATileThatBeginsBeforeItsMatrix) {
  Blocking shard{.rows = {128, 120}, .columns = {128}};
  Operands operands = take(makeRandomOperands(
      findScheme("w8a16-fp8")
          ->getProblem(360, 160, {.blocking = shard, .transposed = true}),
      9));
  EXPECT_TRUE(isCorrect(
      operands,
      run(*load(*operands.kernel, 9, "tile = [16, 64, 256]"), operands)));
}

TEST(SplitThroughMemory, LeavesItsCountersReadyForAnyM) {
  Operands layer = take(makeRandomOperands(getProblem("w4a16", 200, 1024), 1));
  auto kernel = load(*layer.kernel, 16, "split_k = 5");
  for (int64_t m : {70, 1, 33, 70}) {
    Operands operands = take(redrawActivations(layer, m));
    Matrix first = take(run(*kernel, operands));
    EXPECT_TRUE(isCorrect(operands, first));
    for (int repeat = 0; repeat < (isOnGpu() ? 100 : 1); ++repeat)
      ASSERT_TRUE(haveSameBits(first, take(run(*kernel, operands))));
  }
}

namespace {
class PlannedKernels
    : public testing::TestWithParam<std::tuple<const char *, const char *>> {};
} // namespace

TEST_P(PlannedKernels, FitAndNeverSpill) {
  if (!findPtxas())
    GTEST_SKIP() << "needs ptxas";
  auto [arch, scheme] = GetParam();
  const Architecture &architecture = **findArchitecture(arch);
  Problem problem = getProblem(scheme, 4096, 14336);
  CompileOptions options{.arch = arch, .schedule = {}};
  Expected<KernelPlan> plan = planKernels(problem, options);
  if (isFp8(problem.a.codes) && !architecture.hasFp8) {
    EXPECT_THAT(getMessage(plan.takeError()),
                testing::HasSubstr("takes such weights with 16-bit ones"));
    return;
  }
  std::vector<KernelQueue::Job> jobs;
  for (const std::string &schedule : take(std::move(plan)).schedules) {
    options.schedule = schedule;
    jobs.push_back({problem, options});
  }
  KernelQueue kernels(jobs);
  for (size_t index = 0; index < jobs.size(); ++index) {
    const KernelQueue::Entry &entry = kernels.get(index);
    SCOPED_TRACE(entry.schedule);
    ASSERT_TRUE(entry.image) << entry.failure;
    EXPECT_LE(entry.image->info.sharedBytes,
              (arch == StringRef("sm_80") ? 163 : 99) * 1024);
    EXPECT_THAT(entry.image->log,
                testing::HasSubstr(std::string("for '") + arch));
    EXPECT_EQ(findSlowdowns(entry.image->log), "");
  }
}

INSTANTIATE_TEST_SUITE_P(
    Architectures, PlannedKernels,
    testing::Combine(testing::Values("sm_80", "sm_86", "sm_89"),
                     testing::Values("fp8-block", "w8a8", "w4a8-group",
                                     "w4a8-fp8", "w4a16", "w8a16-fp8",
                                     "nvfp4-a16", "mxfp4-fp8", "bf16")));
