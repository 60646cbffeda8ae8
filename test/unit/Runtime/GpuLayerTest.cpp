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
  LayerStep step{bindAll(info),
                 {{info, "small cubin", capability, "small ptx"},
                  {info, "big cubin", capability, "big ptx"}},
                 {{256, 0}, {maxExtent, 1}}};
  return {arch, getSampleProblem(), {"plain"}, {}, {step}};
}

/// The code that ran, or why none did.
static std::string launch(const LayerImage &image, int capability, int64_t m,
                          int version = 13000) {
  getFakeDriver() = {.capability = capability, .version = version};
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

TEST(GpuLayer, LaunchesABandAsACluster) {
  LayerImage image = getImage("sm_90a");
  for (int band : {1, 16}) {
    image.steps[0].kernels[1].info.band = band;
    EXPECT_EQ(launch(image, 90, 384), "big cubin");
    EXPECT_EQ(getFakeDriver().clusterSize, band == 1 ? 1U : 3U);
  }
}

TEST(GpuLayer, TakesPtxWhereTheCubinDoesNotRun) {
  EXPECT_EQ(launch(getImage("sm_80"), 89, 1), "small cubin");
  EXPECT_EQ(launch(getImage("sm_80"), 90, 1), "small ptx");
  EXPECT_EQ(launch(getImage("sm_80"), 87, 1), "small ptx");
}

TEST(GpuLayer, TakesPtxWhereTheDriverIsOlderThanTheCubin) {
  LayerImage image = getImage("sm_90a");
  KernelImage &kernel = image.steps[0].kernels.front();
  kernel.cubin = "\177ELF\2\1\1\101\10 of CUDA 13";
  kernel.ptx = ".version 8.1";
  EXPECT_EQ(launch(image, 90, 1), kernel.cubin);
  for (int version : {12020, 12040, 12080})
    EXPECT_EQ(launch(image, 90, 1, version), kernel.ptx);
  kernel.ptx = ".version 8.4";
  EXPECT_THAT(launch(image, 90, 1, 12020),
              HasSubstr("PTX needs an NVIDIA driver for CUDA 12.4, but this "
                        "one is for CUDA 12.2"));
  kernel.ptx.clear();
  EXPECT_THAT(launch(image, 90, 1, 12080),
              HasSubstr("cubin needs an NVIDIA driver for CUDA 13.0"));
  kernel.cubin = "\177ELF\2\1\1\63\7 of CUDA 12";
  EXPECT_EQ(launch(image, 90, 1, 12020), kernel.cubin);
}

TEST(GpuLayer, TakesPtxWhereTheCubinIsRejected) {
  LayerImage image = getImage("sm_90a");
  image.steps[0].kernels.front().cubin = "damaged";
  EXPECT_EQ(launch(image, 90, 1), "small ptx");
}

TEST(GpuLayer, TakesTheNearestKernelThatFits) {
  LayerImage image = getImage("sm_90a");
  image.steps[0].kernels.back().info.clusterSize = 8;
  getFakeDriver() = {.residentClusters = 0};
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  ASSERT_FALSE(
      GpuLayer::load(*gpu, image)
          ->launch(getSampleArguments(999), 999, nullptr, Ordering::Full)
          .failed());
  EXPECT_EQ(getFakeDriver().image, "small cubin");
}

TEST(GpuLayer, RefusesTheWrongCard) {
  EXPECT_THAT(launch(getImage("sm_90a"), 100, 1),
              HasSubstr("has compute capability 10.0"));
  EXPECT_THAT(launch(getImage("sm_89"), 80, 1), HasSubstr("are for sm_89"));
}

TEST(GpuLayer, RefusesALaterCardWithLessSharedMemory) {
  LayerImage image = getImage("sm_80");
  image.steps[0].kernels.back().info.sharedBytes = 160 << 10;
  EXPECT_THAT(launch(image, 86, 1), HasSubstr("compile it for sm_86"));
  EXPECT_THAT(launch(image, 120, 1), HasSubstr("compile it for sm_89"));
  EXPECT_EQ(launch(image, 100, 1), "small ptx");
}

TEST(GpuLayer, ScratchSpaceServesEverySmallerBatch) {
  getFakeDriver() = {};
  std::unique_ptr<Gpu> gpu = std::move(*Gpu::open());
  LayerImage image = getImage("sm_80");
  KernelInfo &small = image.steps[0].kernels.front().info;
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countZeroedBytes(1280), 0);
  small.scratchBytes = 1000;
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countZeroedBytes(1280),
            scratchCounterBytes);
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countWorkspaceBytes(1),
            scratchCounterBytes + 1000);
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countWorkspaceBytes(1280),
            scratchCounterBytes + 2 * 1000);
  // With few live rows expected, that kernel takes all ten tiles.
  small.signature.moeLayout = MoeLayout::Masked;
  EXPECT_EQ(GpuLayer::load(*gpu, image)->countWorkspaceBytes(1280),
            scratchCounterBytes + 10 * 1000);
}

TEST(LaunchSequence, KeepsTemporariesApartAndSkipsWhatStandsIn) {
  LayerImage image = getImage("sm_90a");
  Buffer between = image.computation.signature[Operand::Out];
  for (int index : {1, 2}) {
    between.operand = withIndex(Operand::Workspace, index);
    image.temporaries.push_back(between);
    LayerStep step = image.steps.front();
    step.bindings.back().second = between.operand;
    step.ranges = {{8, 0}, {maxExtent, index == 1 ? 1 : noKernel}};
    image.steps.push_back(step);
  }
  LaunchSequence sequence(image);
  EXPECT_EQ(sequence.countWorkspaceBytes(100),
            scratchCounterBytes + (100 + 8) * 1024);

  std::vector<uint64_t> outputs;
  auto run = [&](LaunchArguments arguments) {
    outputs.clear();
    arguments.scratch = 4096;
    return sequence.run(arguments, arguments.m, Ordering::Full,
                        [&](size_t step, size_t, const LaunchArguments &own,
                            Ordering ordering) {
                          EXPECT_EQ(ordering == Ordering::Full, step == 0);
                          outputs.push_back(own[Operand::Out].address);
                          return Status{};
                        });
  };
  constexpr uint64_t first = 4096 + scratchCounterBytes;
  ASSERT_FALSE(run(getSampleArguments(4)).failed());
  EXPECT_THAT(outputs, testing::ElementsAre(testing::_, first, first + 4096));
  ASSERT_FALSE(run(getSampleArguments(9)).failed());
  EXPECT_THAT(outputs, testing::ElementsAre(testing::_, first));

  LaunchArguments bad = getSampleArguments(4);
  bad[Operand::Out].address += 1;
  EXPECT_TRUE(run(bad).failed());
  EXPECT_THAT(outputs, testing::IsEmpty());
}
