//===- LaunchTest.cpp - Checking and sizing a launch ----------------------===//

#include "SampleKernel.h"

#include <gmock/gmock.h>

using namespace qgemm;
using namespace qgemm::test;
using testing::HasSubstr;

static int countBlocks(const KernelInfo &kernel, int64_t items, int resident) {
  return describeLaunch(kernel, getSampleArguments(128 * items), resident)
      ->blocks;
}

static std::string getRefusal(const LaunchArguments &arguments) {
  Result<Launch> launch = describeLaunch(getSampleKernel(), arguments, 132);
  if (!launch.failed())
    return "accepted";
  EXPECT_EQ(launch.getFailure().kind, Failure::Kind::BadInput);
  return launch.getFailure().message;
}

TEST(Launch, UsesTheFewestClustersThatNeedNoExtraWave) {
  EXPECT_EQ(countBlocks(getSampleKernel(), 5, 132), 5);
  EXPECT_EQ(countBlocks(getSampleKernel(), 132, 132), 132);
  EXPECT_EQ(countBlocks(getSampleKernel(), 133, 132), 67);
  EXPECT_EQ(countBlocks(getSampleKernel(2), 256, 66), 128);
}

TEST(Launch, UsesEveryClusterToHalveALastWave) {
  KernelInfo kernel = getSampleKernel();
  kernel.halves = true;
  EXPECT_EQ(countBlocks(kernel, 50, 132), 50);
  EXPECT_EQ(countBlocks(kernel, 133, 132), 132);
  EXPECT_EQ(countBlocks(kernel, 198, 132), 132);
  EXPECT_EQ(countBlocks(kernel, 199, 132), 100);
}

TEST(Launch, GivesEachItemAClusterUnlessPersistent) {
  KernelInfo kernel = getSampleKernel(4);
  kernel.persistent = false;
  EXPECT_EQ(countBlocks(kernel, 100, 30), 400);
}

TEST(Launch, SplitsMeetInScratchSpace) {
  KernelInfo kernel = getSampleKernel();
  kernel.threads = 256;
  kernel.persistent = false;
  kernel.splits = 3;
  kernel.scratchBytes = 1000;
  EXPECT_EQ(countScratchBytes(kernel, 129), scratchCounterBytes + 2000);
  EXPECT_EQ(countScratchBytes(getSampleKernel(), 129), 0);

  auto launch = [&](int64_t items, uint64_t scratch) {
    LaunchArguments arguments = getSampleArguments(128 * items);
    arguments.scratch = scratch;
    return describeLaunch(kernel, arguments, 132);
  };
  EXPECT_EQ(launch(8192, 4096)->blocks, 3 * 8192);
  EXPECT_THAT(launch(8193, 4096).getFailure().message,
              HasSubstr("allows 8192"));
  for (uint64_t scratch : {0, 4100})
    EXPECT_THAT(launch(1, scratch).getFailure().message,
                HasSubstr("needs a workspace"));
}

TEST(Launch, SplitsCountTowardsTheLargestGrid) {
  KernelInfo kernel = getSampleKernel();
  kernel.persistent = false;
  kernel.splits = 1 << 20;
  auto launch = [&](int64_t items) {
    return describeLaunch(kernel, getSampleArguments(128 * items), 132);
  };
  EXPECT_EQ(launch(2047)->blocks, 2047 << 20);
  EXPECT_THAT(launch(2048).getFailure().message,
              HasSubstr("more than a grid can index"));
}

TEST(Launch, FillsParametersInOrder) {
  LaunchArguments arguments = getSampleArguments(3);
  arguments[Operand::A].rowStride = 576;
  EXPECT_EQ(
      describeLaunch(getSampleKernel(), arguments, 132)->parameters,
      (std::vector<ParameterValue>{
          int32_t{3}, TensorMap{uint64_t{1} << 40, 1, 3, 512, 576, 128, 64, 64},
          static_cast<int64_t>(arguments[Operand::Out].address),
          int64_t{1024}}));
}

TEST(Launch, ATailMapHasTheLastTilesRows) {
  KernelInfo kernel = getSampleKernel();
  kernel.parameters[1].kind = KernelParameter::Kind::TailMap;
  for (auto [m, rows] : {std::pair{3, 3}, {128, 128}, {264, 8}}) {
    auto map = std::get<TensorMap>(
        describeLaunch(kernel, getSampleArguments(m), 132)->parameters[1]);
    EXPECT_EQ(map.boxRows, rows);
    EXPECT_EQ(map.skippedRows, 128 - rows);
  }
}

TEST(Launch, ClustersTheBlocksThatShareAWeightIfAllFitAtOnce) {
  KernelInfo kernel = getSampleKernel();
  auto choose = [&](int64_t m, int blocks) {
    return chooseClusterSize(kernel, m, blocks, {0, 0, 66, 39, 30});
  };
  EXPECT_EQ(choose(512, 120), 1);
  kernel.band = 16;
  EXPECT_EQ(choose(128, 120), 1);
  EXPECT_EQ(choose(129, 120), 2);
  EXPECT_EQ(choose(384, 114), 3);
  EXPECT_EQ(choose(384, 120), 2);
  EXPECT_EQ(choose(384, 123), 1);
  EXPECT_EQ(choose(512, 120), 4);
  EXPECT_EQ(choose(512, 128), 2);
  EXPECT_EQ(chooseClusterSize(kernel, 512, 120, {}), 1);
}

TEST(Launch, PacesLoadsByTheCardAndTheTilesThatShareAWeight) {
  KernelInfo kernel = getSampleKernel();
  kernel.parameters[0].kind = KernelParameter::Kind::DramPace;
  auto getPace = [&](int64_t m, double bytesPerSecond) {
    return std::get<int32_t>(
        describeLaunch(kernel, getSampleArguments(m), 132, bytesPerSecond)
            ->parameters[0]);
  };
  EXPECT_EQ(getPace(128, 3.352e12), 325);
  EXPECT_EQ(getPace(128, 4.8e12), 227);
  EXPECT_EQ(getPace(129, 3.352e12), 162);
  EXPECT_EQ(getPace(128, 0), 0);
}

TEST(Launch, AGuardedKernelStartsEarlyOnlyIfItCanHoldBackItsConstants) {
  KernelInfo kernel = getSampleKernel();
  kernel.overlaps = true;
  EXPECT_TRUE(startsEarly(kernel, Ordering::Guarded));
  kernel.signature.buffers[1].isConstant = true;
  EXPECT_FALSE(startsEarly(kernel, Ordering::Guarded));
  EXPECT_TRUE(startsEarly(kernel, Ordering::Dependent));
  kernel.parameters[0].kind = KernelParameter::Kind::Guarded;
  EXPECT_TRUE(startsEarly(kernel, Ordering::Guarded));
  for (Ordering ordering : {Ordering::Guarded, Ordering::Dependent})
    EXPECT_EQ(std::get<int32_t>(describeLaunch(kernel, getSampleArguments(1),
                                               132, 0, ordering)
                                    ->parameters[0]),
              ordering == Ordering::Guarded);
}

TEST(Launch, BridgesOnlyWhenAskedAndWithFewRows) {
  KernelInfo kernel = getSampleKernel();
  EXPECT_FALSE(bridges(kernel, 1, Ordering::Bridging));
  kernel.parameters[0].kind = KernelParameter::Kind::Bridges;
  auto getFlag = [&](int64_t m, Ordering ordering) {
    return std::get<int32_t>(
        describeLaunch(kernel, getSampleArguments(m), 132, 0, ordering)
            ->parameters[0]);
  };
  EXPECT_EQ(getFlag(16, Ordering::Bridging), 1);
  EXPECT_EQ(getFlag(17, Ordering::Bridging), 0);
  EXPECT_EQ(getFlag(16, Ordering::Dependent), 0);
  EXPECT_EQ(getFlag(16, Ordering::Full), 0);
}

static KernelInfo getMaskedKernel(int64_t experts) {
  KernelInfo kernel = getSampleKernel();
  Problem problem = getSampleProblem();
  problem.moeLayout = MoeLayout::Masked;
  problem.experts = experts;
  kernel.signature = problem.getSignature();
  return kernel;
}

TEST(Launch, FillsTheDeviceWhenOnlyItKnowsTheLiveRows) {
  KernelInfo kernel = getMaskedKernel(7);
  auto count = [&](int64_t m) {
    return describeLaunch(kernel, getSampleArguments(m, kernel.signature), 132)
        ->blocks;
  };
  EXPECT_EQ(count(129), 14);
  EXPECT_EQ(count(2432), 132);
  kernel.blocksPerSm = 4;
  EXPECT_EQ(count(2432), 133);
  EXPECT_EQ(count(65536), 528);
}

TEST(Launch, MapsAndChecksPlanes) {
  auto launch = [](int64_t experts, int64_t planeStride) {
    KernelInfo kernel = getMaskedKernel(experts);
    LaunchArguments arguments = getSampleArguments(2, kernel.signature);
    arguments[Operand::A].planeStride = planeStride;
    return describeLaunch(kernel, arguments, 132);
  };
  auto getMap = [&](int64_t experts, int64_t planeStride) {
    return std::get<TensorMap>(launch(experts, planeStride)->parameters[1]);
  };
  EXPECT_EQ(getMap(3, 1040).planes, 3);
  EXPECT_EQ(getMap(3, 1040).planeStride, 1040);
  EXPECT_EQ(getMap(1, -1).planes, 1);
  EXPECT_EQ(getMap(1, -1).planeStride, 1024);
  EXPECT_THAT(launch(3, 1008).getFailure().message,
              HasSubstr("but a plane takes 1024"));
  EXPECT_THAT(launch(3, 1032).getFailure().message,
              HasSubstr("16-byte alignment"));
  EXPECT_THAT(launch(3, int64_t{1} << 40).getFailure().message,
              HasSubstr("end at 2^40"));
}

TEST(Launch, CountsEveryExpertTowardsItsLimits) {
  Signature signature = getMaskedKernel(1024).signature;
  EXPECT_FALSE(checkSizes(signature, 1 << 14).failed());
  EXPECT_THAT(checkSizes(signature, (1 << 14) + 1).getFailure().message,
              HasSubstr("M x experts"));
  signature.columns = 1 << 15;
  EXPECT_THAT(checkSizes(signature, 1 << 14).getFailure().message,
              HasSubstr("M x N x experts"));
}

TEST(Launch, NoRowsNeedNoBuffers) {
  EXPECT_EQ(describeLaunch(getSampleKernel(), {}, 132)->blocks, 0);
}

TEST(Launch, IgnoresTheStrideOfOneRow) {
  LaunchArguments arguments = getSampleArguments(1);
  arguments[Operand::A].rowStride = 1;
  EXPECT_EQ(getRefusal(arguments), "accepted");
}

TEST(Launch, RefusesBadBuffersByName) {
  auto refuseA = [](OperandView view) {
    LaunchArguments arguments = getSampleArguments(2);
    arguments[Operand::A] = view;
    return getRefusal(arguments);
  };
  EXPECT_THAT(refuseA({0, 512}), HasSubstr("'a' has a null address"));
  EXPECT_THAT(refuseA({4097, 512}), HasSubstr("1 past a multiple of 16"));
  EXPECT_THAT(refuseA({4096, 496}), HasSubstr("but a row takes 512"));
  EXPECT_THAT(refuseA({4096, -512}), HasSubstr("but a row takes 512"));
  EXPECT_THAT(refuseA({4096, 520}), HasSubstr("16-byte alignment"));
  EXPECT_THAT(refuseA({4096, int64_t{1} << 40}), HasSubstr("end at 2^40"));
}

TEST(Launch, AViewStaysInPlaceWhileOthersAreAdded) {
  LaunchArguments arguments;
  const OperandView *first = &arguments[Operand::A];
  for (Operand operand : {Operand::AScale, Operand::B, Operand::Out})
    arguments[operand] = {4096, 512};
  EXPECT_EQ(&arguments[Operand::A], first);
}

TEST(Launch, StatesItsLimits) {
  EXPECT_THAT(getRefusal({.m = -1}), HasSubstr("M is -1, but must be from 0"));
  EXPECT_THAT(getRefusal({.m = maxExtent + 1}), HasSubstr("to 16777216"));
  EXPECT_FALSE(checkSizes(maxExtent, 1 << 14, maxExtent).failed());
  EXPECT_TRUE(checkSizes(maxExtent, (1 << 14) + 1, 1).failed());
  EXPECT_TRUE(checkSizes(1, 0, 1).failed());
  EXPECT_TRUE(checkSizes(1, 1, 0).failed());
}
