//===- ProblemTest.cpp - Describing problems from C -----------------------===//

#include "Handles.h"

#include <thread>

#include <span>

using namespace qgemm::test;
using testing::ElementsAre;

static qgemm_status tryCreate(const char *scheme, int64_t n, int64_t k,
                              const Options &options = {}) {
  qgemm_problem *problem = nullptr;
  qgemm_status status =
      qgemm_problem_create(scheme, n, k, terminate(options).data(), &problem);
  EXPECT_EQ(problem != nullptr, status == QGEMM_OK);
  qgemm_problem_destroy(problem);
  return status;
}

static std::vector<std::string>
summarize(const std::vector<qgemm_operand_info> &infos) {
  std::vector<std::string> lines;
  lines.reserve(infos.size());
  for (const qgemm_operand_info &info : infos)
    lines.push_back(llvm::formatv(
        "{0} {1}: {2}x{3}x{4} {5}, {6}, {7} {8} {9}", info.operand, info.name,
        info.planes, info.rows, info.columns, info.type, info.layout,
        info.alignment, info.row_stride, info.bytes));
  return lines;
}

TEST(ApiProblem, ListsOperandsAsLaunchesTakeThem) {
  auto gptq = create("w4a16", 32, 256,
                     {"group-size=64", "zero-point=int", "act-order", "bias"});
  EXPECT_THAT(
      summarize(listOperands(gptq, 3)),
      ElementsAre("0 a: 1x3x256 bf16, plain, 16 512 1536",
                  "5 b: 1x2x256 i64, fragment16-v1, 16 2048 4096",
                  "6 b_scale: 1x4x32 bf16, fragment16-v1, 16 64 256",
                  "8 b_zero: 1x4x32 u4, fragment16-v1, 16 32 128",
                  "11 b_group_index: 1x1x256 i32, fragment16-v1, 4 1024 1024",
                  "12 bias: 1x1x32 bf16, plain, 2 64 64",
                  "16 out: 1x3x32 bf16, plain, 16 64 192"));
  EXPECT_THAT(
      summarize(listOperands(create("quant-fp8", 0, 256,
                                    {"experts=2", "scale-layout=column-major"}),
                             5)),
      ElementsAre("0 a: 2x5x256 bf16, plain, 16 512 5120",
                  "13 groups: 1x1x2 i32, plain, 4 8 8",
                  "16 out: 2x5x256 e4m3, plain, 16 256 2560",
                  "17 out_scale: 2x2x5 f32, plain, 16 32 128"));
  EXPECT_THAT(
      summarize(listPlainWeight(create("w4a16", 32, 256, {"experts=3"}))),
      ElementsAre("5 b: 1x32x256 s4, plain, 16 256 8192",
                  "6 b_scale: 1x32x2 bf16, plain, 2 4 128"));
}

TEST(ApiProblem, TextAndOptionsGiveWhatASchemeDoes) {
  auto forward = create("w4a16", 64, 256, {"bias", "column-origin=32"});
  EXPECT_STREQ(getText(parse(getText(forward))), getText(forward));
  EXPECT_STREQ(
      getText(parse(getText(forward), {"transposed", "out-dtype=f32"})),
      getText(
          create("w4a16", 64, 256,
                 {"column-origin=32", "transposed=true", "--out-dtype=f32"})));
  qgemm_problem *problem = nullptr;
  EXPECT_API(qgemm_problem_parse(getText(forward),
                                 terminate({"group-size=64"}).data(), &problem),
             "bad input: --group-size goes only with a scheme");
  EXPECT_API(qgemm_problem_parse("func.func @", nullptr, &problem),
             "bad input: text:1:12: error");
}

TEST(ApiProblem, NamesWhatIsWrong) {
  EXPECT_API(tryCreate("w9a16", 8, 8), "bad input: scheme 'w9a16'");
  EXPECT_API(tryCreate("w4a16", INT64_MAX, 8), "bad input: N is 92");
  EXPECT_API(tryCreate("w4a16", 8, INT64_MIN), "bad input: K is -92");
  for (auto [option, cause] :
       {std::pair{"group_size=64", "no option 'group_size'; .* group-size"},
        {"group-size", "'group-size': '' is not a whole number"},
        {"zero-point=maybe", "'maybe' is not one of none, int"},
        {"bias=2", "neither true nor false"},
        {"row-sums", "needs a quantiser"},
        {"experts=1025", "must be from 1 to 1024"}})
    EXPECT_API(tryCreate("w4a16", 64, 256, {option}), cause);
  EXPECT_API(tryCreate("w8a8", 64, 1 << 18, {}), "unsupported: .*fit 32 bits");
  size_t count = 0;
  EXPECT_API(qgemm_problem_operands(create("bf16", 8, 8).get(), INT64_MAX,
                                    nullptr, 0, &count),
             "bad input: M is 92");
}

TEST(ApiProblem, SaysWhyAnArchitectureHasNoKernel) {
  auto problem = create("fp8-block", 128, 256);
  ASSERT_API(qgemm_problem_check(problem.get(), "sm_90a"));
  EXPECT_API(qgemm_problem_check(problem.get(), "sm_80"),
             "unsupported: .*sm_80");
  EXPECT_API(qgemm_problem_check(problem.get(), "gfx942"),
             "unsupported: .*gfx942");
  EXPECT_API(qgemm_problem_check(
                 create("w4a16", 64, 240, {"group-size=24"}).get(), "sm_90a"),
             "unsupported: .*16");
  qgemm_layer *layer = nullptr;
  EXPECT_API(qgemm_layer_prepare(problem.get(), QGEMM_SIMULATOR,
                                 terminate({"arch=sm_80"}).data(), &layer),
             "unsupported: .*sm_80.*weight-only");
  EXPECT_API(qgemm_layer_prepare(problem.get(), QGEMM_SIMULATOR,
                                 terminate({"schedule=stages = 99"}).data(),
                                 &layer),
             "bad input: .*stages");
}

TEST(ApiProblem, NullIsAnError) {
  auto owned = create("bf16", 8, 8);
  qgemm_problem *problem = owned.get();
  size_t count = 0;
  const char *text = nullptr;
  qgemm_layer *layer = nullptr;
  qgemm_bundle *bundle = nullptr;
  for (const std::string &answer :
       {describe(qgemm_problem_create(nullptr, 8, 8, nullptr, &problem)),
        describe(qgemm_problem_create("bf16", 8, 8, nullptr, nullptr)),
        describe(qgemm_problem_parse(nullptr, nullptr, &problem)),
        describe(qgemm_problem_text(nullptr, &text)),
        describe(qgemm_problem_check(problem, nullptr)),
        describe(qgemm_problem_operands(problem, 1, nullptr, 1, &count)),
        describe(qgemm_problem_plain_weight(problem, nullptr, 0, nullptr)),
        describe(
            qgemm_weight_pack(problem, 0, nullptr, 1, nullptr, 0, nullptr)),
        describe(qgemm_weight_unpack(problem, 0, nullptr, 0, nullptr, 1)),
        describe(qgemm_layer_prepare(nullptr, 0, nullptr, &layer)),
        describe(qgemm_layer_workspace_size(nullptr, 1, &count)),
        describe(qgemm_layer_launch(nullptr, 1, 0, nullptr, 0, 0, nullptr)),
        describe(qgemm_bundle_open(nullptr, &bundle)),
        describe(qgemm_bundle_names(nullptr, nullptr, &count)),
        describe(qgemm_bundle_problem(nullptr, "a", &problem)),
        describe(qgemm_bundle_layer(nullptr, "a", 0, &layer))})
    EXPECT_THAT(answer, testing::MatchesRegex("bad input: '[a-z]+' is null"));
  qgemm_problem_destroy(nullptr);
  qgemm_layer_destroy(nullptr);
  qgemm_bundle_close(nullptr);
}

TEST(ApiProblem, EachThreadHasItsOwnMessage) {
  EXPECT_API(tryCreate("mine", 8, 8), "mine");
  std::thread([] {
    EXPECT_STREQ(qgemm_last_error(), "");
    EXPECT_API(tryCreate("other", 8, 8), "other");
  }).join();
  EXPECT_THAT(qgemm_last_error(), testing::HasSubstr("mine"));
}

static std::vector<std::string>
nameArguments(const Owned<qgemm_problem> &problem) {
  const qgemm_operand *operands = nullptr;
  size_t arguments = 0;
  size_t results = 0;
  require(
      qgemm_problem_arguments(problem.get(), &operands, &arguments, &results));
  std::vector<std::string> names;
  for (qgemm_operand operand : std::span(operands, arguments + results))
    for (const qgemm_operand_info &info : listOperands(problem, 1))
      if (info.operand == operand)
        names.emplace_back(info.name);
  return names;
}

TEST(ApiProblem, AppendsOneFunctionToAnother) {
  Owned<qgemm_problem> up = create("w4a16", 512, 256, {"ending=silu-mul"});
  qgemm_problem *joined = nullptr;
  ASSERT_API(qgemm_problem_append(
      up.get(), getText(create("w8a16", 64, 256, {"bias"})), 1, &joined));
  EXPECT_THAT(nameArguments({joined, qgemm_problem_destroy}),
              testing::ElementsAre("a", "b", "b_scale", "b.1", "b_scale.1",
                                   "bias.1", "out"));
  EXPECT_API(qgemm_problem_append(up.get(), getText(up), 2, &joined),
             "bad input: 2 values cannot pass");
  EXPECT_API(
      qgemm_problem_append(up.get(), getText(create("bf16", 8, 8)), 1, &joined),
      "bad input: argument 0 is tensor<.x8xbf16>");
}

TEST(ApiProblem, OptionsChangeATextAsTheyDoAScheme) {
  for (auto [scheme, fixed, option] :
       {std::tuple{"w4a16", "act-order", "transposed"},
        {"w4a16", "ending=silu-mul", "out-dtype=f16"},
        {"fp8-block", "ending=silu-mul-fp8", "bias"},
        {"w8a8", "experts=3", "batch-invariant"},
        {"fp8", "ending=silu-mul-fp8", "align=out_scale:16"},
        {"silu-mul-fp8", "experts=2", "act-dtype=f16"}})
    EXPECT_STREQ(
        getText(parse(getText(create(scheme, 256, 512, {fixed})), {option})),
        getText(create(scheme, 256, 512, {fixed, option})));
}
