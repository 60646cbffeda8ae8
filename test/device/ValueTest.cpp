//===- ValueTest.cpp - Values that break other libraries ------------------===//

#include "Harness.h"

#include "qgemm/Reference/Scalars.h"
#include "qgemm/Runner/CaseFile.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static constexpr ElementType f32 = ElementType::F32;

TEST(Values, GoldenCasesGiveTheirExpectedOutput) {
  StringRef folder = std::getenv("QGEMM_GOLDEN_DIR");
  if (folder.empty())
    GTEST_SKIP() << "needs QGEMM_GOLDEN_DIR";
  for (const auto &[name, removed] :
       std::vector<std::pair<StringRef, std::vector<std::string>>>{
           {"fp8_block_gemm", {}},
           {"fp8_block_gemm", {"a_scale"}},
           {"fp8_block_gemm_ue8m0", {}},
           {"fp8_block_gemm_ue8m0", {"a_scale", "a_scale_tma", "b_scale"}}}) {
    auto buffer =
        take(readFile((folder + "/ops/" + name + ".safetensors").str()));
    Safetensors file = take(parseSafetensors(buffer->getBuffer()));
    for (const std::string &tensor : removed)
      file.tensors.erase(tensor);
    Operands operands = take(parseCase(file));

    // Judged by the file's values, not by our own.
    Reference reference = Reference::compute(operands);
    StringRef expected = file.tensors["expected"].bytes;
    ASSERT_EQ(expected.size(), 4 * reference.elements.size());
    for (auto [index, element] : enumerate(reference.elements))
      decode(f32, expected.bytes_begin() + 4 * index, element.value);
    Check check = Check::compare(reference, take(run(operands)));
    EXPECT_TRUE(check.passed()) << name.str() << ' ' << check.describe();
  }
}

TEST(Values, SumsKeepTheirLowBits) {
  for (StringRef scheme : {"fp8-block", "fp8"}) {
    Operands operands = makeOnes(getProblem(scheme, 8, 16384, f32), 1);
    operands[Operand::A].set(0, 0, 256);
    operands[Operand::B].set(0, 0, 256);
    for (int64_t expectedM : {1, 4096}) {
      auto kernel = take(loadKernel(operands.problem, expectedM));
      EXPECT_NEAR(take(run(*kernel, operands)).get(0, 0), 81919, 128);
    }
  }
}

TEST(Values, ScalesMayBeNegative) {
  Operands operands = makeOnes(getProblem("fp8-block", 8, 256), 2);
  operands[Operand::B].fill(3);
  operands[Operand::BScale].set(0, 0, 0.5);
  operands[Operand::BScale].set(0, 1, -0.25);
  operands[Operand::AScale].set(1, 1, -1);
  Matrix output = take(run(operands));
  EXPECT_EQ(output.get(0, 7), 96);
  EXPECT_EQ(output.get(1, 7), 288);
}

TEST(Values, ARowOfZerosGivesExactlyZero) {
  Operands operands =
      take(makeRandomOperands(getProblem("fp8-block", 64, 256), 3));
  llvm::fill(operands[Operand::A].getRow(1), 0);
  std::vector<double> row(64);
  take(run(operands)).read(1, 0, row);
  EXPECT_THAT(row, testing::Each(0));
}

/// The finite values of every `step`th code of a 16-bit type. For F32 those are
/// the upper halves, over random lower ones.
static std::vector<float> listValues(ElementType type, uint32_t step) {
  std::vector<float> values;
  for (uint32_t code = 0; code < 1U << std::min(8 * getByteWidth(type), 16);
       code += step) {
    uint32_t bits = type == f32 ? code << 16 | (scramble(code) & 0xFFFF) : code;
    std::array<uint8_t, 4> bytes{};
    support::endian::write32le(bytes.data(), bits);
    double value = 0;
    decode(type, bytes.data(), value);
    if (std::isfinite(value))
      values.push_back(static_cast<float>(value));
  }
  return values;
}

TEST(Values, EveryCodeIsReadExactly) {
  std::vector<float> codes = listValues(ElementType::E4M3, 1);
  auto count = std::ssize(codes);
  Operands operands = makeOnes(getProblem("fp8-block", count, 16, f32), count);
  for (Operand operand : {Operand::A, Operand::B}) {
    operands[operand].fill(0);
    for (auto [row, code] : enumerate(codes))
      operands[operand].set(row, 5, code);
  }
  Matrix output = take(run(operands));
  for (auto [row, a] : enumerate(codes))
    for (auto [column, b] : enumerate(codes))
      ASSERT_EQ(output.get(row, column), a * b) << a << " * " << b;
}

namespace {
class EveryScale : public testing::TestWithParam<ElementType> {
protected:
  /// The simulator takes a sample that still has each exponent and sign.
  std::vector<float> scales = listValues(GetParam(), isOnGpu() ? 1 : 127);
  int64_t count = std::ssize(scales);
};
} // namespace

/// Ones, except that only the first product of each sum counts.
static Operands makeSingleProducts(const Problem &problem, int64_t m) {
  Operands operands = makeOnes(problem, m);
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < m; ++row)
    operands[Operand::A].set(row, 0, 1);
  return operands;
}

TEST_P(EveryScale, OfATokenArrivesExactly) {
  for (StringRef scheme : {"fp8-block", "fp8"}) {
    Problem problem = getProblem(scheme, 8, 256, f32);
    problem.a.scale->type = GetParam();
    Operands operands = makeSingleProducts(problem, count);
    bool transposed = problem.a.scale->blocking.columnMajor;
    for (auto [row, scale] : enumerate(scales))
      operands[Operand::AScale].set(transposed ? 0 : row, transposed ? row : 0,
                                    scale);
    Matrix output = take(run(operands));
    for (auto [row, scale] : enumerate(scales))
      ASSERT_EQ(output.get(row, 7), scale) << scheme.str();
  }
}

TEST_P(EveryScale, OfAChannelArrivesExactly) {
  Problem problem = getProblem("fp8", count, 16, f32);
  problem.b.scale->type = GetParam();
  Operands operands = makeSingleProducts(problem, 1);
  for (auto [row, scale] : enumerate(scales))
    operands[Operand::BScale].set(row, 0, scale);
  Matrix output = take(run(operands));
  for (auto [column, scale] : enumerate(scales))
    ASSERT_EQ(output.get(0, column), scale);
}

TEST_P(EveryScale, OfAWeightBlockArrivesExactly) {
  // Row m of A picks out block m of K.
  constexpr int64_t blocks = 8;
  Problem problem = getProblem(
      "fp8-block", 128 * divideCeilSigned(count, blocks), 128 * blocks, f32);
  problem.b.scale->type = GetParam();
  Operands operands = makeOnes(problem, blocks);
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < blocks; ++row)
    operands[Operand::A].set(row, 128 * row, 1);
  for (auto [index, scale] : enumerate(scales))
    operands[Operand::BScale].set(index / blocks, index % blocks, scale);
  Matrix output = take(run(operands));
  for (auto [index, scale] : enumerate(scales))
    ASSERT_EQ(output.get(index % blocks, index / blocks * 128), scale);
}

INSTANTIATE_TEST_SUITE_P(Values, EveryScale,
                         testing::Values(f32, ElementType::BF16,
                                         ElementType::F16),
                         [](const auto &info) {
                           return std::string(getName(info.param));
                         });

/// The error of the sums alone, since an F32 output adds almost none.
static double measureError(StringRef scheme, int64_t k, bool fast,
                           const std::string &schedule) {
  Problem problem = getProblem(scheme, isOnGpu() ? 1024 : 64, k, f32);
  problem.fastAccumulation = fast;
  Operands operands = take(makeRandomOperands(problem, isOnGpu() ? 128 : 16));
  auto kernel = take(loadKernel(problem, operands.m, schedule));
  Check check = Check::compare(Reference::compute(operands),
                               take(run(*kernel, operands)));
  EXPECT_TRUE(check.passed()) << check.describe();
  std::printf("%s, K = %lld%s: error %.2e\n", scheme.str().c_str(),
              static_cast<long long>(k), fast ? ", fast" : "", check.error);
  return check.error;
}

TEST(Accumulation, ErrorStaysSmallInALongSum) {
  for (StringRef scheme : {"fp8-block", "fp8"})
    for (const char *schedule : {"", "split_k = 1"})
      EXPECT_LE(measureError(scheme, 16384, /*fast=*/false, schedule), 2e-4);
}

TEST(Accumulation, ErrorGrowsWithKInFastMode) {
  // Splitting K would shorten the sums.
  double shortSum = measureError("fp8", 1024, /*fast=*/true, "split_k = 1");
  double longSum = measureError("fp8", 16384, /*fast=*/true, "split_k = 1");
  EXPECT_GT(shortSum, 2e-4);
  EXPECT_GT(longSum, 3 * shortSum);
}
