//===- GpuLayerTest.cpp - A layer's kernels, over a fake driver -----------===//

#include "FakeDriver.h"
#include "SampleKernel.h"

#include "qgemm/Runtime/GpuLayer.h"

#include <gmock/gmock.h>

using namespace qgemm;
using namespace qgemm::test;
using testing::HasSubstr;

/// One kernel up to 256 rows, and another above.
static LayerImage getImage(const std::string &arch) {
  KernelInfo info = getSampleKernel();
  int capability = std::stoi(arch.substr(3));
  return {arch,
          info.problem,
          "plain",
          {{info, "small cubin", capability, "small ptx"},
           {info, "big cubin", capability, "big ptx"}},
          {{256, 0}, {maxExtent, 1}}};
}

/// The code that ran, or why none did.
static std::string launch(const LayerImage &image, int capability, int64_t m) {
  getFakeDriver() = {.capability = capability};
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  Result<GpuLayer> layer = GpuLayer::load(*gpu, image);
  Status status = layer.failed()
                      ? layer.getFailure()
                      : layer->launch(getSampleArguments(m), m,
                                      gpu->getStream(), Ordering::Full);
  return status.failed() ? status.getFailure().message : getFakeDriver().image;
}

TEST(GpuLayer, TakesTheKernelOfEachRange) {
  EXPECT_EQ(launch(getImage("sm_90a"), 90, 256), "small cubin");
  EXPECT_EQ(launch(getImage("sm_90a"), 90, 257), "big cubin");
}

TEST(GpuLayer, TakesPtxWhereTheCubinDoesNotRun) {
  EXPECT_EQ(launch(getImage("sm_80"), 89, 1), "small cubin");
  EXPECT_EQ(launch(getImage("sm_80"), 90, 1), "small ptx");
  EXPECT_EQ(launch(getImage("sm_80"), 87, 1), "small ptx");
}

TEST(GpuLayer, RefusesTheWrongCard) {
  EXPECT_THAT(launch(getImage("sm_90a"), 100, 1),
              HasSubstr("has compute capability 10.0"));
  EXPECT_THAT(launch(getImage("sm_89"), 80, 1), HasSubstr("are for sm_89"));
}

TEST(GpuLayer, RefusesALaterCardWithLessSharedMemory) {
  LayerImage image = getImage("sm_80");
  image.kernels.back().info.sharedBytes = 160 << 10;
  EXPECT_THAT(launch(image, 86, 1), HasSubstr("compile it for sm_86"));
  EXPECT_THAT(launch(image, 120, 1), HasSubstr("compile it for sm_89"));
  EXPECT_EQ(launch(image, 100, 1), "small ptx");
}

TEST(GpuLayer, ScratchSpaceServesEverySmallerBatch) {
  getFakeDriver() = {};
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  LayerImage image = getImage("sm_80");
  KernelInfo &small = image.kernels.front().info;
  small.scratchBytes = 1000;
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countScratchBytes(1),
            scratchCounterBytes + 1000);
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countScratchBytes(1280),
            scratchCounterBytes + 2 * 1000);
  // With few live rows expected, that kernel takes all ten tiles.
  small.problem.grouping = Grouping::Masked;
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countScratchBytes(1280),
            scratchCounterBytes + 10 * 1000);
}
