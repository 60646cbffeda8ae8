//===- CheckpointTest.cpp - Layers that other libraries saved -------------===//

#include "Harness.h"

#include "qgemm/CaseFiles/LayerOperands.h"
#include "qgemm/Compiler/Program.h"
#include "qgemm/Harness/ProgramRun.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

using Values = std::vector<double>;

namespace {
struct Folder {
  const char *name;
  /// Whether the config asks for activations that we quantise.
  bool quantizesInput = false;
};

/// Each holds one layer, and io.safetensors: `a` and its `expected` product.
class CheckpointGolden : public testing::TestWithParam<Folder> {
protected:
  void SetUp() override;

  CheckpointLayer getLayer(LayerOptions options) const {
    options.hasFp8 = getArchitecture().hasFp8;
    return take(
        checkpoint->getLayer(checkpoint->getLayerNames().front(), options));
  }
  Values getExpected(StringRef name = "expected") const;
  /// What the layer's kernels make of `a`. Each must pass its own check.
  Values multiply(const LayerOptions &options) const;

  std::optional<Checkpoint> checkpoint;
  std::string io;
  Matrix input;
};
} // namespace

void CheckpointGolden::SetUp() {
  StringRef golden = std::getenv("QGEMM_GOLDEN_DIR");
  if (golden.empty())
    GTEST_SKIP() << "needs QGEMM_GOLDEN_DIR";
  std::string folder = (golden + "/checkpoints/" + GetParam().name).str();
  checkpoint = take(Checkpoint::open(folder));
  ASSERT_EQ(checkpoint->getLayerNames().size(), 1U);
  io = folder + "/io.safetensors";
  input = take(readActivations(io));
}

Values CheckpointGolden::getExpected(StringRef name) const {
  std::unique_ptr<MemoryBuffer> file = take(readFile(io));
  StringRef bytes =
      take(parseSafetensors(file->getBuffer())).tensors[name.str()].bytes;
  Values values(bytes.size() / sizeof(float));
  decode(ElementType::F32, bytes.bytes_begin(), values);
  return values;
}

Values CheckpointGolden::multiply(const LayerOptions &options) const {
  CheckpointLayer layer = getLayer(options);
  int64_t m = input.getLayout().rows;
  Program program = take(splitProgram(take(writeLayer(layer))));
  std::vector<std::unique_ptr<DeviceKernel>> kernels;
  ProgramRun run(getDevice());
  for (auto [step, operands] : zip_equal(
           program.steps, take(makeLayerOperands(layer, program, m, input)))) {
    EXPECT_EQ(step.signature, operands.signature);
    kernels.push_back(take(loadKernel(step, m)));
    Check check = take(run.runStep(*kernels.back(), operands, step.bindings));
    EXPECT_TRUE(check.passed()) << check.describe();
  }
  const Matrix &output = run.getSteps().back()->getOutput();
  int64_t n = layer.gemm.n;
  Values values(m * n);
  for (int64_t row = 0; row < m; ++row)
    output.read(row, 0, MutableArrayRef(values).slice(row * n, n));
  return values;
}

/// Relative, in the L2 norm.
static double getError(ArrayRef<double> found, ArrayRef<double> expected) {
  double error = 0;
  double norm = 0;
  for (auto [ours, theirs] : zip_equal(found, expected)) {
    error += (ours - theirs) * (ours - theirs);
    norm += theirs * theirs;
  }
  return std::sqrt(error / norm);
}

/// The loosest bound of any kernel.
static constexpr double kernelBound = 8e-3;
/// The rounding of e4m3, which no row of ordinary activations exceeds.
static constexpr double quantizerBound = 0x1p-4;

TEST_P(CheckpointGolden, HasTheVeryWeight) {
  int64_t experts = getLayer({}).storedExperts;
  Values products;
  for (int64_t expert = 0; expert < std::max<int64_t>(experts, 1); ++expert) {
    CheckpointLayer layer = getLayer({.weightOnly = true, .expert = expert});
    for (const auto &element :
         Reference::compute(
             take(makeLayerOperands(layer, take(splitProgram(layer.gemm)),
                                    input.getLayout().rows, input))[0])
             .elements)
      products.push_back(element.value);
  }
  EXPECT_LT(getError(products,
                     getExpected(experts ? "expected_experts" : "expected")),
            0x1p-23);
}

TEST_P(CheckpointGolden, RunsWeightOnly) {
  EXPECT_FALSE(getLayer({.weightOnly = true}).quantizer);
  EXPECT_LT(getError(multiply({.weightOnly = true}), getExpected()),
            kernelBound);
}

TEST_P(CheckpointGolden, RunsAsConfigured) {
  const std::optional<Problem> own =
      take(checkpoint->getLayer(checkpoint->getLayerNames().front(), {}))
          .quantizer;
  EXPECT_EQ(own.has_value(), GetParam().quantizesInput);
  bool quantizes =
      own && (getArchitecture().hasFp8 || !isFp8(own->quantization->codes));
  EXPECT_EQ(getLayer({}).quantizer.has_value(), quantizes);
  EXPECT_LT(getError(multiply({}), getExpected()),
            quantizes ? quantizerBound : kernelBound);
}

// All but the shortest groups are cut by one of these.
TEST_P(CheckpointGolden, ShardsGiveTheWhole) {
  Values expected = getExpected();
  const Problem whole = getLayer({}).gemm;
  constexpr int64_t parts = 4;
  for (Shard::Axis axis : {Shard::Axis::N, Shard::Axis::K}) {
    Values sums(expected.size());
    for (int64_t part = 0; part < parts; ++part) {
      bool cutsN = axis == Shard::Axis::N;
      int64_t n = cutsN ? whole.n / parts : whole.n;
      for (auto [index, value] :
           enumerate(multiply({.shard = {axis, part, parts}})))
        sums[index / n * whole.n + (cutsN ? part * n : 0) + index % n] += value;
    }
    EXPECT_LT(getError(sums, expected),
              GetParam().quantizesInput ? quantizerBound : kernelBound);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , CheckpointGolden,
    testing::ValuesIn<std::vector<Folder>>({{"awq_int4"},
                                            {"ct_fp8_block", true},
                                            {"ct_fp8_channel", true},
                                            {"ct_fp8_tensor", true},
                                            {"ct_int8", true},
                                            {"ct_nvfp4"},
                                            {"ct_pack_int4"},
                                            {"ct_pack_int4_asym"},
                                            {"ct_pack_int8"},
                                            {"fp8_block", true},
                                            {"fp8_block_bf16_scales", true},
                                            {"gptoss_mxfp4"},
                                            {"gptq_int4_asym"},
                                            {"gptq_int4_sym"},
                                            {"gptq_int8"},
                                            {"gptq_v2_int4"},
                                            {"hqq_int4"},
                                            {"modelopt_nvfp4"}}),
    [](const auto &info) { return info.param.name; });
