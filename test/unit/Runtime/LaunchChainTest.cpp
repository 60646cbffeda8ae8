//===- LaunchChainTest.cpp - When a launch may read its weight early ------===//

#include "FakeDriver.h"
#include "SampleKernel.h"

#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Runtime/LaunchChain.h"

#include <gtest/gtest.h>

using namespace qgemm;
using namespace qgemm::test;

namespace {
class Chain : public testing::Test {
protected:
  Chain() {
    driver = {};
    gpu = std::move(*Gpu::open());
    Problem problem = getSampleProblem();
    problem.constantWeights = true;
    signature = problem.getSignature();
  }
  ~Chain() override { endCapture(); }

  void beginCapture() {
    EXPECT_FALSE(cuda::getDriver().beginCapture(gpu->getStream(), 0).failed());
  }
  void endCapture() {
    cuda::Handle graph = nullptr;
    EXPECT_FALSE(
        cuda::getDriver().endCapture(gpu->getStream(), &graph).failed());
  }

  /// The ordering that a launch of one kernel is given.
  Ordering launch(const LaunchArguments &arguments, const Status &result = {}) {
    Ordering given = Ordering::Full;
    Status status = chain.extend(
        gpu->getStream(), signature, arguments,
        [&] {
          ++workspaceCounts;
          return workspaceBytes;
        },
        [&](Ordering ordering) {
          given = ordering;
          ++driver.nodes;
          return result;
        });
    EXPECT_EQ(status.failed(), result.failed());
    return given;
  }

  static constexpr int64_t workspaceBytes = 64;
  FakeDriver &driver = getFakeDriver();
  std::unique_ptr<Gpu> gpu;
  Signature signature;
  const LaunchArguments plain = getSampleArguments(2);
  LaunchChain chain;
  int workspaceCounts = 0;
};
} // namespace

TEST_F(Chain, GuardsEveryLaunchOutsideACapture) {
  for (int count = 0; count < 2; ++count)
    EXPECT_EQ(launch(plain), Ordering::Guarded);
  EXPECT_EQ(workspaceCounts, 0);
}

TEST_F(Chain, BridgesOnlyBehindItsOwnNodes) {
  beginCapture();
  EXPECT_EQ(launch(plain), Ordering::Guarded);
  EXPECT_EQ(launch(plain), Ordering::Bridging);
  // Another library's kernel.
  ++driver.nodes;
  EXPECT_EQ(launch(plain), Ordering::Guarded);
  EXPECT_EQ(launch(plain), Ordering::Bridging);

  // Another stream joins this one.
  driver.dependencies = 2;
  for (int count = 0; count < 2; ++count)
    EXPECT_EQ(launch(plain), Ordering::Guarded);
  driver.dependencies = 1;

  // A launch that fails may have queued some of its kernels.
  launch(plain, fail("no"));
  EXPECT_EQ(launch(plain), Ordering::Guarded);

  // A new graph's nodes may have an old one's addresses.
  endCapture();
  beginCapture();
  EXPECT_EQ(launch(plain), Ordering::Guarded);
}

TEST_F(Chain, GuardsAWeightThatAnyOfItsLaunchesWrites) {
  beginCapture();
  for (Operand weight : {Operand::B, Operand::BScale}) {
    uint64_t first = plain[weight].address;
    uint64_t end = first + signature[weight].countBytes(plain.m);
    int64_t outBytes = signature[Operand::Out].countBytes(plain.m);
    auto expectAfter = [&](const LaunchArguments &writer, Ordering expected) {
      ++driver.nodes;
      launch(writer);
      // This one has other weights, and lets the next start beside the writer.
      LaunchArguments between = plain;
      between[weight].address += uint64_t{1} << 32;
      EXPECT_EQ(launch(between), Ordering::Bridging);
      EXPECT_EQ(launch(plain), expected);
      EXPECT_EQ(launch(plain), Ordering::Bridging);
    };
    for (auto [address, expected] :
         {std::pair{first - outBytes, Ordering::Bridging},
          {first - outBytes + 1, Ordering::Guarded},
          {end - 1, Ordering::Guarded},
          {end, Ordering::Bridging}}) {
      LaunchArguments writer = plain;
      writer[Operand::Out].address = address;
      expectAfter(writer, expected);
    }
    LaunchArguments writer = plain;
    writer.scratch = first - workspaceBytes + 1;
    expectAfter(writer, Ordering::Guarded);
  }
}
