//===- PropertyTest.cpp - Every legal kernel is right ---------------------===//

#include "Trial.h"

#include "qgemm/Simulator/Simulator.h"

using namespace qgemm;
using namespace qgemm::test;

static void checkTrial(uint64_t seed,
                       const std::shared_ptr<const Compilation> &kernel,
                       const Operands &operands) {
  ASSERT_VALUE(output,
               runKernel(*createSimulator({.seed = seed}), kernel, operands));
  ASSERT_TRUE(isCorrect(operands, output));

  // Neither timing nor the size of the grid may change a bit.
  int clusters = 1 + static_cast<int>(seed % 2);
  ASSERT_VALUE(crowded,
               runKernel(*createSimulator(
                             {.seed = seed + 1, .residentClusters = clusters}),
                         kernel, operands));
  EXPECT_TRUE(haveSameBits(operands, output, crowded));
}

using Property = testing::TestWithParam<uint64_t>;
INSTANTIATE_TEST_SUITE_P(Shard, Property,
                         testing::Range(uint64_t{0}, trialShards));

TEST_P(Property, RandomKernelsAreRightAndRepeatInTheSimulator) {
  forEachTrial(GetParam(), checkTrial);
}
