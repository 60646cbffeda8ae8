//===- GpuTest.cpp - The runtime, over a fake driver ----------------------===//

#include "FakeDriver.h"
#include "SampleKernel.h"

#include "qgemm/Runtime/GpuGraph.h"
#include "qgemm/Runtime/GpuLayer.h"

#include <gmock/gmock.h>

using namespace qgemm;
using namespace qgemm::test;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {
class FakeGpu : public testing::Test {
protected:
  FakeGpu() { driver = {}; }

  FakeDriver &driver = getFakeDriver();
};
} // namespace

/// Launches 1000 work items.
static Status launch(Gpu &gpu, int clusterSize, Ordering ordering) {
  LayerStep step{bindAll(getSampleKernel()),
                 {{getSampleKernel(clusterSize), "image"}},
                 {{maxExtent, 0}}};
  Result<GpuLayer> layer = GpuLayer::load(
      gpu, {"sm_90a", getSampleProblem(), {"plain"}, {}, {step}});
  if (layer.failed())
    return layer.getFailure();
  Result<GpuGraph> graph = GpuGraph::capture(gpu, [&] {
    return layer->launch(getSampleArguments(128000), 1, gpu.getStream(),
                         ordering);
  });
  if (graph.failed())
    return graph.getFailure();
  Result<double> seconds = graph->replay();
  return seconds.failed() ? seconds.getFailure() : Status{};
}

static Status useEverything() {
  Result<std::unique_ptr<Gpu>> gpu = Gpu::open();
  if (gpu.failed())
    return gpu.getFailure();
  Status status = launch(**gpu, 2, Ordering::Full);
  return status.failed() ? status : (*gpu)->synchronize();
}

TEST_F(FakeGpu, ReportsTheFailureOfAnyCall) {
  ASSERT_FALSE(useEverything().failed());
  std::vector<std::string> calls = driver.calls;
  // Nobody is left to hear of the last, or of the search for its context.
  ASSERT_EQ(calls.back(), "cuStreamDestroy_v2");
  calls.resize(calls.size() - 2);
  for (size_t index = 0; index < calls.size(); ++index) {
    driver = {};
    driver.failingCall = index;
    Status status = useEverything();
    ASSERT_TRUE(status.failed()) << calls[index];
    EXPECT_EQ(status.getFailure().message,
              calls[index] + " failed: injected (CUDA error 999)");
  }
}

TEST_F(FakeGpu, NamesAFunctionThatTheDriverLacks) {
  EXPECT_THAT(cuda::EntryPoint<>("cuAbsent")().getFailure().message,
              HasSubstr("too old to have cuAbsent"));
}

TEST_F(FakeGpu, GivesUpOnAHangAndCallsNothingMore) {
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  gpu->setPatience(std::chrono::seconds(0));
  driver.hangs = true;
  EXPECT_THAT(gpu->synchronize().getFailure().message,
              HasSubstr("did not finish"));
  EXPECT_TRUE(gpu->isLost());
  driver.calls.clear();
  gpu.reset();
  EXPECT_THAT(driver.calls, testing::IsEmpty());
}

TEST_F(FakeGpu, SizesTheGridByTheClustersThatFit) {
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  // 30 clusters need 34 waves. The 33 that would fill the SMs need 31.
  for (auto [resident, clusters] : {std::pair{30, 30U}, {66, 33U}}) {
    driver.residentClusters = resident;
    ASSERT_FALSE(launch(*gpu, 4, Ordering::Full).failed());
    EXPECT_EQ(driver.blocks, 4 * clusters);
  }
  driver.residentClusters = 0;
  EXPECT_THAT(launch(*gpu, 4, Ordering::Full).getFailure().message,
              HasSubstr("does not fit"));
}

TEST_F(FakeGpu, OverlapsOnlyWhenAsked) {
  using cuda::LaunchAttribute;
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  ASSERT_FALSE(launch(*gpu, 2, Ordering::Full).failed());
  EXPECT_THAT(driver.attributes,
              ElementsAre(LaunchAttribute::clusterDimension));
  ASSERT_FALSE(launch(*gpu, 1, Ordering::Dependent).failed());
  EXPECT_THAT(driver.attributes,
              ElementsAre(LaunchAttribute::programmaticStreamSerialization));
}

TEST_F(FakeGpu, AGemmAfterAnotherTakesAnSmForEachBlock) {
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  auto load = [&] {
    return std::move(*GpuKernel::load(*gpu, {getSampleKernel(), "image"}));
  };
  std::unique_ptr<GpuKernel> first = load();
  std::unique_ptr<GpuKernel> second = load();
  auto fitsTwice = [&](const GpuKernel &kernel, Ordering ordering) {
    EXPECT_FALSE(
        (*kernel.getInstance())
            ->launch(getSampleArguments(128), gpu->getStream(), ordering)
            .failed());
    return 2 * (driver.sharedBytes + 1024) <= 228 << 10;
  };
  EXPECT_TRUE(fitsTwice(*first, Ordering::Full));
  EXPECT_TRUE(fitsTwice(*first, Ordering::Dependent));
  EXPECT_FALSE(fitsTwice(*second, Ordering::Dependent));
  EXPECT_FALSE(fitsTwice(*first, Ordering::Dependent));
}
