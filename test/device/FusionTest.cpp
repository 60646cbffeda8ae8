//===- FusionTest.cpp - One kernel gives the bits of several --------------===//

#include "Flavors.h"

#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using enum MoeLayout;

/// Runs the GEMM, the gate and the quantiser each as a kernel of its own.
static Expected<Outputs> runApart(const Problem &whole,
                                  const Operands &operands,
                                  const std::string &schedule) {
  Operands step = operands;
  auto runNext = [&](const Problem &problem, const std::string &knobs = {}) {
    cantFail(step.setKernel(problem));
    Expected<Outputs> outputs = runAll(step, knobs);
    if (outputs)
      step[Operand::A] = outputs->at(Operand::Out);
    return outputs;
  };
  if (whole.hasGemm) {
    Problem gemm = whole;
    gemm.gate = GatedActivation::None;
    gemm.quantization.reset();
    if (Error error = runNext(gemm, schedule).takeError())
      return error;
  }
  Problem rows = withExperts(
      findScheme("silu-mul")
          ->getProblem(0, whole.n,
                       {.activations = whole.output, .gate = whole.gate}),
      whole.moeLayout == Masked ? Masked : None, whole.experts);
  if (whole.gate != GatedActivation::None)
    if (Expected<Outputs> gated = runNext(rows); !gated || !whole.quantization)
      return gated;
  rows.n = rows.k = whole.getOutputColumns();
  rows.gate = GatedActivation::None;
  rows.quantization = whole.quantization;
  return runNext(rows);
}

/// The knobs of a complete schedule that decide how a sum is rounded.
static std::string getOrderOfSums(StringRef schedule) {
  auto find = [&](const std::string &knob) {
    SmallVector<StringRef> match;
    EXPECT_TRUE(Regex(knob + " = (\\[[^]]*]|[0-9]+)").match(schedule, &match));
    return match.empty() ? "" : match.front().str();
  };
  std::string knobs = find("promote") + ", " + find("split_k");
  if (find("split_k") != "split_k = 1")
    knobs += ", " + find("tile") + ", " + find("teams");
  return knobs;
}

static void expectSameBitsApart(const Problem &problem, int64_t m,
                                ArrayRef<int64_t> counts = {},
                                const std::string &schedule = "split_k = 1") {
  SCOPED_TRACE(schedule + " in\n" + take(reprint(problem)).text);
  Operands operands = take(makeRandomOperands(problem, m, 0, counts));
  std::shared_ptr<const Compilation> compilation;
  ASSERT_OK(compile(problem, m, problem.hasGemm ? schedule : "")
                .moveInto(compilation));
  SCOPED_TRACE(compilation->getSchedule());
  Outputs fused;
  ASSERT_OK(
      runAll(*take(getDevice().load(compilation)), operands).moveInto(fused));
  EXPECT_TRUE(isCorrect(operands, fused));
  Outputs apart;
  ASSERT_OK(runApart(problem, operands,
                     problem.hasGemm
                         ? getOrderOfSums(compilation->getSchedule())
                         : "")
                .moveInto(apart));
  EXPECT_TRUE(haveSameBits(operands, fused, apart));
}

static Problem getFused(StringRef scheme, int64_t half, int64_t k,
                        Ending ending, const QuantizerVariant &options = {}) {
  return Flavor{"", scheme, {.ending = ending, .quantizer = options}}
      .getProblem(2 * half, k);
}

TEST(Fusion, OfAGateAndAnyQuantizerKeepsBits) {
  for (Flavor form : getForms()) {
    if (!findScheme(form.scheme)->quantization)
      continue;
    form.variant.gate = GatedActivation::Silu;
    expectSameBitsApart(form.getProblem(0, 2 * 464), isOnGpu() ? 1000 : 9);
    form.variant.gate = GatedActivation::RoundedSilu;
    form.variant.activations = ElementType::F16;
    expectSameBitsApart(withExperts(form.getProblem(0, 2 * 204), Masked, 3), 20,
                        {20, 0, 3});
  }
}

static void expectSameBitsInEachLayout(const Problem &problem) {
  expectSameBitsApart(problem, 70);
  expectSameBitsApart(withExperts(problem, Masked, 3), 70, {70, 0, 3});
  expectSameBitsApart(withExperts(problem, Contiguous, 3), 133, {9, 0, 5});
}

namespace {
class Epilogue : public testing::TestWithParam<Ending> {};
} // namespace

TEST_P(Epilogue, KeepsBitsInEachLayout) {
  for (StringRef scheme : {"fp8-block", "w4a8-group", "w4a16"})
    expectSameBitsInEachLayout(getFused(scheme, 144, 256, GetParam()));
}

TEST_P(Epilogue, KeepsBitsWithRaggedHalves) {
  for (int64_t half : {71, 232, 256})
    for (StringRef scheme : {"fp8-block", "w8a8"})
      expectSameBitsApart(getFused(scheme, half, 204, GetParam()), 5);
}

TEST_P(Epilogue, KeepsBitsUnderEachKindOfSchedule) {
  for (StringRef scheme : {"fp8-block", "w8a8", "bf16"}) {
    Problem problem = getFused(scheme, 256, 256, GetParam());
    // Unswapped, a bias and a scale for each channel do not fit the registers.
    if (scheme != "w8a8")
      problem.bias = problem.output;
    for (const char *schedule :
         {"swap = true, split_k = 1", "swap = false, split_k = 1",
          "split_k = 2, teams = 1", "multicast = a", "multicast = b"})
      expectSameBitsApart(problem, isOnGpu() ? 700 : 80, {}, schedule);
    for (const char *schedule : {"multicast = a", "multicast = b"}) {
      expectSameBitsApart(withExperts(problem, Masked, 3), 70, {70, 0, 3},
                          schedule);
      expectSameBitsApart(withExperts(problem, Contiguous, 3), 200, {9, 0, 70},
                          schedule);
    }
  }
}

TEST_P(Epilogue, KeepsBitsOverManyTiles) {
  SKIP_WITHOUT_GPU("it takes 1e10 multiply-adds");
  Problem problem = getFused("fp8-block", 2048, 1024, GetParam());
  expectSameBitsApart(problem, 3000);
  expectSameBitsApart(withExperts(problem, Masked, 6), 1000);
  expectSameBitsApart(withExperts(problem, Contiguous, 6), 3000);
}

INSTANTIATE_TEST_SUITE_P(Fusion, Epilogue,
                         testing::Values(Ending::Gate, Ending::GateToFp8),
                         [](const auto &info) {
                           return info.param == Ending::Gate ? "gate" : "fp8";
                         });

TEST(Fusion, OfAProductAndAnyQuantizerThatFitsKeepsBits) {
  for (const Flavor &form : getForms()) {
    Problem lone = form.getProblem(0, 2 * 144);
    if (!lone.quantization || lone.quantization->sums)
      continue;
    if (const std::optional<Scale> &scale = lone.quantization->scale)
      if (auto [rows, columns, columnMajor] = scale->blocking;
          rows.size != 1 || columns.isWhole() || columns.size > 128)
        continue;
    Problem problem = getProblem("fp8", lone.n, 128);
    problem.gate = lone.gate;
    problem.quantization = lone.quantization;
    expectSameBitsApart(problem, 20);
    expectSameBitsApart(withExperts(problem, Masked, 3), 20, {20, 0, 3});
  }
}

TEST(Fusion, KeepsBitsForEachForwardFlavor) {
  for (Flavor flavor : getFlavors()) {
    if (flavor.variant.transposed)
      continue;
    flavor.variant.ending = Ending::GateToFp8;
    expectSameBitsApart(flavor.getProblem(2 * 144, 256), 9);
    if (!isOnGpu())
      continue;
    flavor.variant.ending = Ending::Gate;
    expectSameBitsApart(flavor.getProblem(2 * 464, 1040), 300);
  }
}
