//===- AccumulationTest.cpp - What two-level accumulation is for ----------===//

#include "Trial.h"

#include "qgemm/Simulator/Simulator.h"

using namespace qgemm;
using namespace qgemm::test;

static void measure(int64_t k, bool twoLevel, Check &check) {
  Trial trial{
      .problem = findScheme("fp8")->getProblem(64, k),
      .m = 64,
      .options = {.schedule = "split_k = 1", .twoLevelAccumulation = twoLevel}};
  trial.problem.output = ElementType::F32;
  ASSERT_VALUE(kernel, trial.compile());
  ASSERT_VALUE(operands, makeRandomOperands(trial.problem, trial.m));
  ASSERT_VALUE(output, runKernel(*createSimulator(), kernel, operands));
  check = Check::compare(Reference::compute(operands), output);
  llvm::outs() << llvm::formatv("K = {0}, {1} the pass: error {2:e1}\n", k,
                                twoLevel ? "with" : "without", check.error);
}

TEST(TwoLevelAccumulation, WithoutItTheSimulatedErrorGrowsWithK) {
  Check with;
  Check without;
  Check shortWithout;
  ASSERT_NO_FATAL_FAILURE(measure(16384, true, with));
  ASSERT_NO_FATAL_FAILURE(measure(16384, false, without));
  ASSERT_NO_FATAL_FAILURE(measure(1024, false, shortWithout));
  EXPECT_TRUE(with.passed()) << with.describe();
  EXPECT_LE(with.error, 2e-4);
  EXPECT_FALSE(without.passed()) << without.describe();
  EXPECT_GT(without.error, 10 * with.error);
  EXPECT_GT(without.error, 3 * shortWithout.error);
}
