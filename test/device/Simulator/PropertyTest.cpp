//===- PropertyTest.cpp - Every legal kernel is right ---------------------===//
//
// QGEMM_TRIALS=5000 tries more than the 128 that `make test` does.
//
//===----------------------------------------------------------------------===//

#include "Trial.h"

#include "qgemm/Simulator/Simulator.h"

#include "llvm/ADT/StringExtras.h"

#include <cstdlib>

using namespace qgemm;
using namespace qgemm::test;

static constexpr uint64_t shards = 8;

static uint64_t countTrials() {
  uint64_t count = 128;
  if (const char *text = std::getenv("QGEMM_TRIALS"))
    EXPECT_TRUE(llvm::to_integer(text, count)) << "QGEMM_TRIALS is no number";
  return count;
}

static void checkTrial(uint64_t seed) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  ASSERT_VALUE(trial, Trial::draw(seed));
  SCOPED_TRACE(trial.describe());
  ASSERT_VALUE(kernel, trial.compile());
  ASSERT_VALUE(operands, makeRandomOperands(trial.problem, trial.m, seed));
  ASSERT_VALUE(output,
               runKernel(*createSimulator({.seed = seed}), kernel, operands));
  ASSERT_TRUE(isCorrect(operands, output));

  // Neither timing nor the size of the grid may change a bit.
  int clusters = 1 + static_cast<int>(seed / shards % 2);
  ASSERT_VALUE(crowded,
               runKernel(*createSimulator(
                             {.seed = seed + 1, .residentClusters = clusters}),
                         kernel, operands));
  EXPECT_TRUE(haveSameBits(output, crowded));
}

using RandomKernels = testing::TestWithParam<uint64_t>;
INSTANTIATE_TEST_SUITE_P(Shard, RandomKernels,
                         testing::Range(uint64_t{0}, shards));

TEST_P(RandomKernels, AreRightAndRepeatInTheSimulator) {
  for (uint64_t seed = GetParam(), end = countTrials(); seed < end;
       seed += shards)
    checkTrial(seed);
}
