//===- UpstreamTest.cpp - Operands as other libraries store them ----------===//

#include "Harness.h"

#include "qgemm/CaseFiles/CaseFile.h"
#include "qgemm/Layout/Upstream.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using namespace qgemm::upstream;
using enum ElementType;

/// Packs `weight`, and unpacks it over the weight of `operands`.
static void importWeight(const Operands &operands, const StoredWeight &weight) {
  const GemmSpec &problem = operands.gemm;
  PackedWeight packed = take(toExpected(packWeight(problem, weight)));
  for (auto &[operand, bytes] : take(toExpected(unpackWeight(problem, packed))))
    llvm::copy(bytes, operands[operand].getBytes().begin());
}

static std::span<const uint8_t> getBytes(const std::vector<uint32_t> &words) {
  return {reinterpret_cast<const uint8_t *>(words.data()), 4 * words.size()};
}

// Channel n has the zero point n % 16, and every code equal to it.
TEST(Upstream, CodesThatEqualTheirZeroPointsGiveZero) {
  constexpr int64_t n = 32;
  constexpr int64_t k = 256;
  auto alternate = [](uint32_t even, uint32_t odd, size_t count) {
    std::vector<uint32_t> words(count);
    for (auto [index, word] : enumerate(words))
      word = index % 2 == 0 ? even : odd;
    return words;
  };
  std::vector<uint32_t> gptq(n * k / 8);
  for (auto [index, word] : enumerate(gptq))
    word = index % 16 * 0x11111111;
  std::vector<uint32_t> awq = alternate(0x75316420, 0xFDB9ECA8, n * k / 8);
  std::vector<uint32_t> v1 = alternate(0x654320FF, 0xEDCBA987, n / 4);
  std::vector<uint32_t> v2 = alternate(0x76543210, 0xFEDCBA98, n / 4);
  StoredMatrix gptqCodes{getBytes(gptq), getGptqCodes(4, n)};
  StoredMatrix awqCodes{getBytes(awq), getAwqCodes(n)};

  Problem problem =
      findScheme("w4a16")->getProblem(n, k, {.zeroPoint = ZeroPoint::Integer});
  for (const auto &[codes, zeros] :
       {std::pair{awqCodes, awqCodes},
        {gptqCodes, {getBytes(v1), getGptqZeros(4, n, GptqVersion::V1)}},
        {gptqCodes, {getBytes(v2), getGptqZeros(4, n, GptqVersion::V2)}}}) {
    Operands operands = take(makeRandomOperands(problem, 1));
    importWeight(operands, {{Operand::B, codes},
                            {Operand::BZero, zeros},
                            {Operand::BScale,
                             viewPlain(problem, Operand::BScale,
                                       operands[Operand::BScale].getBytes())}});
    Matrix output = take(run(operands));
    for (int64_t channel = 0; channel < n; ++channel) {
      EXPECT_EQ(operands[Operand::BZero].get(channel, 1), channel % 16);
      EXPECT_EQ(output.get(0, channel), 0);
    }
  }
}

namespace {
/// Files from other libraries' own code, with the GEMMs that they expect.
class Golden : public testing::Test {
protected:
  void SetUp() override {
    if (folder.empty())
      GTEST_SKIP() << "needs QGEMM_GOLDEN_DIR";
  }

  Safetensors open(const Twine &name) {
    buffers.push_back(
        take(readFile((folder + "/" + name + ".safetensors").str())));
    return take(parseSafetensors(buffers.back()->getBuffer()));
  }

private:
  StringRef folder = std::getenv("QGEMM_GOLDEN_DIR");
  std::vector<std::unique_ptr<MemoryBuffer>> buffers;
};
} // namespace

/// Judges both the reference and the kernel by the file's values.
static void expectToGive(const Operands &operands, const Tensor &expected) {
  Reference reference = Reference::compute(operands);
  size_t n = operands.gemm.n;
  ASSERT_FALSE(reference.isSampled() || reference.elements.empty());
  ASSERT_EQ(expected.bytes.size(),
            4 * n * operands[Operand::A].getLayout().countAllRows());
  for (auto [index, element] : enumerate(reference.elements)) {
    double ours = element.value;
    size_t place = reference.rows[index / n] * n + index % n;
    decode(F32, expected.bytes.bytes_begin() + 4 * place, element.value);
    ASSERT_NEAR(ours, element.value, 1e-6 * std::sqrt(element.energy));
  }
  if (isFp8(operands.gemm.a.codes) && !getArchitecture().hasFp8) {
    EXPECT_THAT(getMessage(run(operands).takeError()),
                testing::HasSubstr("w8a16-fp8 takes such weights"));
    return;
  }
  Check check = Check::compare(reference, take(run(operands)));
  EXPECT_TRUE(check.passed()) << check.describe();
}

TEST_F(Golden, CasesGiveTheirExpectedOutput) {
  for (const auto &[name, removed] :
       std::vector<std::pair<StringRef, std::vector<std::string>>>{
           {"fp8_block_gemm", {}},
           {"fp8_block_gemm", {"a_scale"}},
           {"fp8_block_gemm_ue8m0", {}},
           {"fp8_block_gemm_ue8m0", {"a_scale", "a_scale_tma", "b_scale"}},
           {"fp8_grouped_contiguous", {}},
           {"fp8_grouped_contiguous", {"a_scale"}},
           {"fp8_grouped_masked", {}},
           {"fp8_grouped_masked", {"a_scale"}},
           {"fp8_weight_only", {}},
           {"fp8_weight_only", {"w"}},
           {"fp8_weight_only", {"w", "w_packed", "scale"}},
           {"hqq_int4", {}},
           {"hqq_int4_transposed", {}},
           {"int8_scaled_mm", {}},
           {"int8_scaled_mm_bias", {}},
           {"qserve_w4a8_per_chn", {}},
           {"qserve_w4a8_per_group", {}},
           {"tinygemm_int4", {}}}) {
    SCOPED_TRACE(name.str() + " without [" + join(removed, ", ") + "]");
    Safetensors file = open("ops/" + name);
    for (const std::string &tensor : removed)
      ASSERT_EQ(file.tensors.erase(tensor), 1U);
    expectToGive(take(parseCase(file)), file.tensors["expected"]);
  }
}

/// `tensor` as an output, in whose rows it may have padding.
static Matrix toOutput(const Operands &operands, Operand operand,
                       const Tensor &tensor) {
  Matrix matrix = take(Matrix::create(operands.signature[operand], operands.m));
  const DenseStrides &layout = matrix.getLayout();
  EXPECT_EQ(tensor.bytes.size(), layout.countAllRows() * layout.rowStride);
  llvm::copy(tensor.bytes.take_front(layout.getBytes()),
             matrix.getBytes().begin());
  return matrix;
}

TEST_F(Golden, QuantizersAndGatesGiveTheirVeryBits) {
  for (StringRef name :
       {"fp8_cast_1x128", "fp8_cast_1x128_ue8m0", "fp8_cast_128x128",
        "fp8_cast_128x128_ue8m0", "nvfp4_grouped_quant", "silu_and_mul",
        "silu_mul_fp8_quant", "silu_mul_fp8_quant_ue8m0",
        "silu_mul_nvfp4_grouped_quant"}) {
    Safetensors file = open("ops/" + name);
    Case parsed = take(parseCase(file));
    int layouts = 0;
    for (StringRef scales : {"out", "scale", "scale_tma", "scale_packed",
                             "scale_linear", "scale_swizzled"}) {
      auto tensor = file.tensors.find(scales);
      if (tensor == file.tensors.end())
        continue;
      SCOPED_TRACE((name + ": " + scales).str());
      ++layouts;
      Operands operands = parsed;
      Problem problem = parsed.problem;
      Outputs expected;
      if (std::optional<Quantization> &how = problem.quantization) {
        how->scale->blocking.columnMajor = scales == "scale_tma";
        how->layout = scales == "scale_swizzled" ? ScaleLayout::Swizzled
                                                 : ScaleLayout::Plain;
        if (scales == "scale_packed") {
          how->layout = ScaleLayout::Packed;
          how->scale->type = E8M0;
        }
        ASSERT_OK(operands.setKernel(problem));
        expected[Operand::OutScale] =
            toOutput(operands, Operand::OutScale, tensor->second);
      }
      expected[Operand::Out] = toOutput(
          operands, Operand::Out, file.tensors[scales == "out" ? "out" : "q"]);
      Outputs found = take(runAll(operands));
      EXPECT_TRUE(haveSameBits(operands, found, expected));
      // So the check, too, agrees with the file.
      EXPECT_TRUE(isCorrect(operands, found));
    }
    EXPECT_GT(layouts, 0) << name.str();
  }
}
