//===- SearchTest.cpp - What the search promises the passes ---------------===//

#include "qgemm/Schedule/Search.h"

#include "Matchers.h"
#include "qgemm/Compiler/KernelPlan.h"
#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Schedule/Chunks.h"
#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Schedule/Cover.h"
#include "qgemm/Schedule/Legality.h"

using namespace qgemm;
using namespace qgemm::test;

static std::vector<Schedule> search(const Problem &problem, int64_t m) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<QGemmDialect>();
  return take(searchSchedules(problem, m, getOpenSchedule(&context), {}));
}

static Cover coverAllRows(const Problem &problem) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<QGemmDialect>();
  return take(
      coverRows(problem, getOpenSchedule(&context), {}, maxLayerKernels));
}

TEST(Search, OffersOnlyLegalSchedules) {
  for (const char *scheme : {"fp8-block", "fp8"}) {
    for (int64_t m : {0, 17, 4096}) {
      Problem problem = findScheme(scheme)->getProblem(200, 1000);
      std::vector<Schedule> ranked = search(problem, m);
      ASSERT_FALSE(ranked.empty());
      for (const Schedule &schedule : ranked)
        ASSERT_EQ(checkSchedule(problem, schedule).value_or(Refusal()).reason,
                  "");
    }
  }
}

TEST(Search, PairsNoRaggedTiles) {
  Problem problem = findScheme("fp8-block")->getProblem(1536, 2048);
  problem.moeLayout = MoeLayout::Ragged;
  problem.experts = 8;
  EXPECT_THAT(
      search(problem, 4096),
      testing::Each(testing::Field(&Schedule::multicast, Multicast::None)));
}

TEST(Search, KeepsWhatIsGiven) {
  Problem problem = findScheme("fp8-block")->getProblem(512, 2048);
  for (const char *knob :
       {"stages = 3,", "split_k = 5,", "promote = 64,", "multicast = a,",
        "band = 7,", "swap = true,", "stream = false,"}) {
    CompileOptions options;
    options.schedule = llvm::StringRef(knob).drop_back();
    EXPECT_THAT(take(rankSchedules(problem, options)),
                testing::Each(testing::HasSubstr(knob)));
  }
}

static std::string complete(const Problem &problem, int64_t m,
                            const char *knobs) {
  return take(rankSchedules(problem, {.expectedM = m, .schedule = knobs}))
      .front();
}

TEST(Search, DefersTheNextLaunchOnlyAfterAFewRoundsOfTheRing) {
  const char *knobs =
      "tile = [8, 64, 256], split_k = 2, teams = 1, occupancy = 2, stages = 4";
  for (auto [k, defers] :
       {std::pair{2048, "false"}, {4096, "true"}, {32768, "false"}})
    EXPECT_THAT(complete(findScheme("w8a8")->getProblem(4096, k), 8, knobs),
                testing::EndsWith(std::string("defer_next = ") + defers))
        << k;
}

TEST(Search, StreamsWeightsOnlyIfTheRowsFitInL2) {
  for (auto [n, streams] : {std::pair{8192, "true"}, {65536, "false"}})
    EXPECT_THAT(complete(findScheme("w8a8")->getProblem(n, 4096), 256,
                         "tile = [256, 128, 128]"),
                testing::HasSubstr(std::string("stream = ") + streams))
        << n;
}

TEST(Search, StreamedExpertsAskForSlabsInPairs) {
  Problem problem = findScheme("fp8-block")->getProblem(1536, 2048);
  const char *knobs = "tile = [32, 256, 128], split_k = 1, occupancy = 1";
  EXPECT_THAT(complete(problem, 32, knobs), testing::HasSubstr("stages = 5"));
  problem.moeLayout = MoeLayout::Ragged;
  problem.experts = 128;
  EXPECT_THAT(complete(problem, 2048, knobs), testing::HasSubstr("stages = 4"));
  EXPECT_THAT(complete(problem, 2048, "tile = [32, 256, 128], stages = 5"),
              testing::HasSubstr("stages = 5"));
}

TEST(Cover, GatheringExpertsKeepFewWeightsLoading) {
  Problem problem = findScheme("w4a16")->getProblem(1536, 2048);
  problem.moeLayout = MoeLayout::Ragged;
  problem.experts = 128;
  auto countLoadingKiB = [&] {
    Cover cover = coverAllRows(problem);
    const Schedule &schedule = cover.schedules[findKernel(cover.ranges, 512)];
    return (schedule.stages - 1) * schedule.tileN * schedule.tileK / 2 / 1024;
  };
  EXPECT_GT(countLoadingKiB(), 128);
  problem.topK = 8;
  EXPECT_THAT(countLoadingKiB(),
              testing::AllOf(testing::Ge(64), testing::Le(96)));
}

TEST(Search, GathersNoTallTileInShortSteps) {
  Problem problem = findScheme("mxfp4-a16")->getProblem(5760, 2880);
  problem.moeLayout = MoeLayout::Ragged;
  problem.experts = 128;
  auto hasShortSteps = [&] {
    return llvm::any_of(search(problem, 20000), [](const Schedule &each) {
      return each.tileM > 128 && each.tileK == 64;
    });
  };
  EXPECT_TRUE(hasShortSteps());
  problem.topK = 4;
  EXPECT_FALSE(hasShortSteps());
}

TEST(Search, NoIdleWarpgroupOutrunsALargeStreamedWeight) {
  Schedule schedule;
  schedule.tileM = schedule.tileN = 128;
  schedule.warpgroups = 2;
  schedule.wgmma = schedule.stream = true;
  schedule.promote = maxPromotionInterval;
  auto idles = [&](int64_t k, int partials, Multicast multicast) {
    schedule.partials = partials;
    schedule.multicast = multicast;
    return idlesWarpgroups(findScheme("fp8-block")->getProblem(5120, k),
                           schedule);
  };
  EXPECT_FALSE(idles(13824, 2, Multicast::None));
  EXPECT_TRUE(idles(2048, 2, Multicast::None));
  EXPECT_TRUE(idles(13824, 1, Multicast::None));
  EXPECT_TRUE(idles(13824, 2, Multicast::B));
}

TEST(Search, TheFootprintCoversWhatThePlannerNeeds) {
  for (const char *scheme : {"fp8-block", "fp8"}) {
    Problem problem = findScheme(scheme)->getProblem(328, 1024);
    problem.bias = ElementType::BF16;
    Source source = take(reprint(problem));
    CompileOptions options;
    options.expectedM = 200;
    std::vector<Schedule> ranked = search(problem, options.expectedM);
    std::vector<std::string> texts = take(rankSchedules(problem, options));
    ASSERT_EQ(ranked.size(), texts.size());

    for (size_t index = 0; index < ranked.size();
         index += ranked.size() / 24 + 1) {
      options.schedule = texts[index];
      SharedFootprint bytes = getSharedFootprint(problem, ranked[index]);
      Compilation compilation = take(Compilation::create(source, options));
      EXPECT_LE(compilation.getKernelInfo().sharedBytes,
                std::min<int64_t>(bytes.count(ranked[index].stages),
                                  getSharedLimit(ranked[index])))
          << options.schedule;
    }
  }
}

// The planner pads an inbox that outgrows the tiles beneath it.
TEST(Search, TheFootprintCoversAnOverlaidInbox) {
  Problem problem = findScheme("mxfp8")->getProblem(10240, 8192);
  Source source = take(reprint(problem));
  CompileOptions options;
  options.expectedM = 88;
  for (int rows : {72, 88}) {
    options.schedule = llvm::formatv(
        "tile = [{0}, 192, 128], swap = true, split_k = 4, occupancy = 2",
        rows);
    for (const std::string &text : take(rankSchedules(problem, options))) {
      options.schedule = text;
      Compilation compilation = take(Compilation::create(source, options));
      EXPECT_LE(compilation.getKernelInfo().sharedBytes,
                Target().architecture->getSharedLimit(2))
          << text;
    }
  }
}

TEST(Search, FitsALaterCardWithLessSharedMemory) {
  Source source = take(reprint(findScheme("bf16")->getProblem(4096, 4096)));
  auto countShared = [&](int capability) {
    CompileOptions options;
    options.arch = "sm_80";
    options.card = GpuModel{capability, 100};
    options.schedule = "tile = [128, 128, 64], occupancy = 1";
    return take(Compilation::create(source, options))
        .getKernelInfo()
        .sharedBytes;
  };
  for (int capability : {80, 90})
    EXPECT_GT(countShared(capability), 99 << 10);
  for (int capability : {86, 89, 120})
    EXPECT_LE(countShared(capability), 99 << 10);
}

TEST(Search, AnInvariantProductKeepsTheOrderOfItsSum) {
  for (const char *scheme : {"fp8-block", "w4a16"}) {
    Problem problem = findScheme(scheme)->getProblem(512, 8192);
    ASSERT_GT(search(problem, 8).front().countShares(), 1);
    problem.batchInvariant = true;
    int chunks = getChunks(problem, getDefaultArchitecture()).count;
    ASSERT_GT(chunks, 1);
    EXPECT_EQ(search(problem, 8).front().countShares(), chunks);
    for (const Schedule &schedule : search(problem, 8)) {
      ASSERT_THAT(schedule.countShares(), testing::AnyOf(1, chunks));
      ASSERT_EQ(schedule.promote, isFp8(problem.a.codes) ? 128 : 0);
    }
  }
  Problem exact = findScheme("w8a8")->getProblem(512, 8192);
  exact.batchInvariant = true;
  EXPECT_GT(search(exact, 8).front().countShares(), 1);
}

// Users' bits follow these, so a change belongs in the changelog.
TEST(Chunks, AreThoseOfTheManual) {
  auto get = [](const char *scheme, int64_t n, int64_t k,
                const char *arch = "sm_90a") {
    Problem problem = findScheme(scheme)->getProblem(n, k);
    problem.batchInvariant = true;
    Chunks chunks = getChunks(problem.getPacked(), **findArchitecture(arch));
    return std::pair(chunks.count, chunks.length);
  };
  EXPECT_EQ(get("w4a16", 1280, 4096), std::pair(8, 512));
  EXPECT_EQ(get("w4a16", 1280, 7168), std::pair(4, 1792));
  EXPECT_EQ(get("w4a16", 5120, 13824), std::pair(4, 3584));
  EXPECT_EQ(get("w4a16", 10240, 4096), std::pair(2, 2048));
  EXPECT_EQ(get("fp8-block", 1280, 4096), std::pair(4, 1024));
  EXPECT_EQ(get("fp8-block", 2560, 257), std::pair(2, 256));
  for (auto whole : {get("w4a16", 10248, 4096), get("fp8-block", 2568, 4096),
                     get("w4a16", 64, 256), get("w8a8", 64, 4096),
                     get("w4a16", 64, 4096, "sm_89")})
    EXPECT_EQ(whole.first, 1);
}

TEST(Cover, EveryBatchIsNearItsOwnBest) {
  for (auto [scheme, n, k] :
       {std::tuple("w4a16", 4096, 14336), {"fp8-block", 2560, 9728}}) {
    Problem problem = findScheme(scheme)->getProblem(n, k);
    Cover cover = coverAllRows(problem);
    EXPECT_LE(cover.schedules.size(), maxLayerKernels);
    EXPECT_EQ(cover.ranges.back().first, maxExtent);
    for (int64_t m : {1, 24, 72, 136, 200, 264, 392, 520, 3000, 100000}) {
      auto estimate = [&](const Schedule &schedule) {
        return estimateMicroseconds(problem.getPacked(), m, schedule);
      };
      EXPECT_LT(estimate(cover.schedules[findKernel(cover.ranges, m)]),
                1.06 * estimate(search(problem, m).front()))
          << scheme << " at " << m;
    }
  }
}

TEST(Cover, ManyRowsKeepTheWeightsInCache) {
  // The order of a kernel for few rows would take up to twice as long.
  for (auto [scheme, n, k] : {std::tuple("fp8-block", 28672, 4096),
                              {"fp8-block", 32768, 512},
                              {"w8a8", 28672, 4096}}) {
    Cover cover = coverAllRows(findScheme(scheme)->getProblem(n, k));
    for (int64_t m : {700, 1500, 4096}) {
      const Schedule &schedule = cover.schedules[findKernel(cover.ranges, m)];
      EXPECT_FALSE(schedule.stream) << scheme << " at " << m;
      EXPECT_GT(schedule.band, 1) << scheme << " at " << m;
    }
  }
}

TEST(Cover, MaskedExpertsWithALongKTakeADeepRing) {
  Problem problem = findScheme("fp8-block")->getProblem(4096, 7168);
  problem.moeLayout = MoeLayout::Masked;
  for (int experts : {8, 32}) {
    problem.experts = experts;
    Cover cover = coverAllRows(problem);
    const Schedule &schedule = cover.schedules[findKernel(cover.ranges, 256)];
    EXPECT_GE(schedule.stages * schedule.tileK, 4 * 128) << experts;
  }
}

TEST(Cover, APlanKeepsWhatIsGiven) {
  CompileOptions options;
  options.schedule = "split_k = 1, warpgroups = 1";
  KernelPlan plan =
      take(planKernels(findScheme("w4a16")->getProblem(256, 512), options));
  EXPECT_THAT(plan.schedules,
              testing::Each(testing::HasSubstr("warpgroups = 1")));
  EXPECT_NE(plan.getSchedule(0), plan.getSchedule(maxExtent));
}

TEST(Search, GrowsATileToSuitWhatIsGiven) {
  CompileOptions options;
  options.expectedM = 3;
  for (const char *knob :
       {"warpgroups = 2", "warpgroups = 3", "multicast = a", "multicast = b"}) {
    options.schedule = knob;
    EXPECT_FALSE(take(rankSchedules(findScheme("fp8-block")->getProblem(7, 256),
                                    options))
                     .empty());
  }
}
