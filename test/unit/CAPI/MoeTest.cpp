//===- MoeTest.cpp - Describing MoE layers from C -------------------------===//

#include "Handles.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::test;
using testing::ElementsAre;

static Owned<qgemm_problem> createStack(const char *scheme, int64_t n,
                                        int64_t k, Options options = {}) {
  options.push_back("experts=4");
  return create(scheme, n, k, options);
}

static qgemm_status tryMoe(const Owned<qgemm_problem> &gateUp,
                           const Owned<qgemm_problem> &down, int64_t topK,
                           const Options &options,
                           Owned<qgemm_problem> *moe = nullptr) {
  qgemm_problem *problem = nullptr;
  qgemm_status status = qgemm_problem_create_moe(
      gateUp.get(), down.get(), topK, terminate(options).data(), &problem);
  EXPECT_EQ(problem != nullptr, status == QGEMM_OK);
  Owned<qgemm_problem> owned(problem, qgemm_problem_destroy);
  if (moe)
    *moe = owned;
  return status;
}

static std::vector<std::string> summarize(const Owned<qgemm_problem> &problem) {
  std::vector<std::string> lines;
  for (const qgemm_operand_info &info : listOperands(problem, 5))
    lines.push_back(llvm::formatv("{0}: {1}x{2}x{3} {4}", info.name,
                                  info.planes, info.rows, info.columns,
                                  info.type));
  return lines;
}

TEST(ApiMoe, ListsItsOperands) {
  auto gateUp = createStack("fp8-block", 320, 256, {"contiguous"});
  auto down = createStack("fp8-block", 256, 160, {"bias"});
  Owned<qgemm_problem> moe;
  ASSERT_API(tryMoe(gateUp, down, 3, {"expert-map=16", "shared"}, &moe));
  EXPECT_THAT(summarize(moe),
              ElementsAre("a: 1x5x256 bf16", "b: 4x320x256 e4m3",
                          "b_scale: 4x3x2 f32", "out: 1x5x256 bf16",
                          "in: 1x5x256 bf16", "ids: 1x5x3 i32",
                          "router_weights: 1x5x3 f32", "expert_map: 1x1x16 i32",
                          "b.1: 4x256x160 e4m3", "b_scale.1: 4x2x2 f32",
                          "bias.1: 4x1x256 bf16"));
  ASSERT_API(qgemm_problem_check(moe.get(), "sm_89"));
  EXPECT_API(qgemm_problem_check(moe.get(), "sm_80"), "unsupported: ");

  ASSERT_API(tryMoe(gateUp, down, 3, {"unsummed"}, &moe));
  EXPECT_THAT(summarize(moe), testing::Contains("out: 1x15x256 bf16"));
}

TEST(ApiMoe, NamesStaticScales) {
  for (auto [scheme, name] :
       {std::pair{"fp8", "a_scale"}, {"w8a8", "given_scale"}}) {
    Owned<qgemm_problem> moe;
    ASSERT_API(tryMoe(createStack(scheme, 128, 64, {"act-granularity=tensor"}),
                      createStack(scheme, 64, 64, {"act-granularity=tensor"}),
                      2, {}, &moe));
    EXPECT_THAT(summarize(moe),
                testing::IsSupersetOf({name + std::string(": 1x1x1 f32"),
                                       name + std::string(".1: 1x1x1 f32")}));
  }
}

TEST(ApiMoe, RefusesWhatCannotRun) {
  auto gateUp = createStack("w4a16", 256, 128);
  auto down = createStack("w4a16", 128, 128);
  EXPECT_API(tryMoe(gateUp, nullptr, 2, {}), "bad input: 'down' is null");
  EXPECT_API(tryMoe(gateUp, down, 0, {}), "bad input: top-k is 0");
  EXPECT_API(tryMoe(down, down, 2, {}), "gate_up is .4, 128, 128., but down");
  EXPECT_API(tryMoe(gateUp, down, 2, {"bias"}), "there is no option 'bias'");
  EXPECT_API(tryMoe(gateUp, down, 2, {"alpha=0"}), "above zero");
  EXPECT_API(tryMoe(create("silu-mul", 0, 256), down, 2, {}),
             "gate_up must be one GEMM");
  EXPECT_API(
      tryMoe(gateUp, createStack("w4a16", 128, 128, {"transposed"}), 2, {}),
      "down is transposed");
  EXPECT_API(
      tryMoe(gateUp, createStack("w4a16", 128, 128, {"act-dtype=f16"}), 2, {}),
      "gate_up takes bf16 activations, but down takes f16");
  EXPECT_API(
      tryMoe(gateUp, createStack("w8a8", 128, 128, {"act-zero-point"}), 2, {}),
      "unsupported: .*zero point");
}

TEST(ApiMoe, TextTakesAnyLayoutOfExperts) {
  auto masked = createStack("fp8-block", 256, 128, {"ending=silu-mul-fp8"});
  for (const char *layout : {"contiguous", "ragged"}) {
    auto changed = parse(getText(masked), {layout});
    EXPECT_EQ(summarize(changed),
              summarize(createStack("fp8-block", 256, 128,
                                    {"ending=silu-mul-fp8", layout})));
    EXPECT_EQ(summarize(parse(getText(changed), {"masked"})),
              summarize(masked));
  }
}
