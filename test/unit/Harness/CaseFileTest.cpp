//===- CaseFileTest.cpp - Operands from a case file -----------------------===//

#include "Matchers.h"

#include "qgemm/CaseFiles/CaseFile.h"
#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Reference/Reference.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/Endian.h"

#include <cmath>
#include <deque>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

namespace {
/// A good case with M = 3, N = 130 and K = 200, for a test to change.
class CaseFile : public testing::Test {
protected:
  CaseFile() {
    file.metadata["op"] = "fp8_block_gemm";
    setBytes("a", "F8_E4M3", {3, 200}, std::string(3 * 200, 0x38));
    setBytes("b", "F8_E4M3", {130, 200}, std::string(130 * 200, 0x38));
    setFloats("a_scale", {3, 2}, {1, 2, 3, 4, 5, 6});
    setFloats("b_scale", {2, 2}, {1, 2, 3, 4});
  }

  void setBytes(const char *name, const char *dtype,
                const SmallVector<int64_t, 4> &shape, std::string bytes) {
    file.tensors[name] = {dtype, shape, storage.emplace_back(std::move(bytes))};
  }
  void setFloats(const char *name, const SmallVector<int64_t, 4> &shape,
                 const std::vector<float> &values) {
    setBytes(name, "F32", shape,
             {reinterpret_cast<const char *>(values.data()),
              values.size() * sizeof(float)});
  }
  void setIntegers(const char *name, const std::vector<int32_t> &values) {
    setBytes(name, "I32", {std::ssize(values)},
             {reinterpret_cast<const char *>(values.data()),
              values.size() * sizeof(int32_t)});
  }
  /// Two experts, each with N = 1, and K = 128. The second's weight is NaN.
  void setExperts(const char *op) {
    file.metadata["op"] = op;
    setBytes("b", "F8_E4M3", {2, 1, 128},
             std::string(128, 0x38) + std::string(128, 0x7F));
    setFloats("b_scale", {2, 1, 1}, {2, NAN});
  }
  double getLastOutput() const {
    return Reference::compute(take(parseCase(file))).elements.back().value;
  }

  std::deque<std::string> storage;
  Safetensors file;
};
} // namespace

TEST_F(CaseFile, ReadsPlainScalesFirst) {
  setFloats("a_scale_tma", {2, 4}, std::vector<float>(8));
  setBytes("unrelated", "F4", {1}, "?");
  EXPECT_EQ(getLastOutput(), 128 * 5 * 3 + 72 * 6 * 4);
}

TEST_F(CaseFile, ReadsColumnMajorScalesWhateverTheirPadding) {
  file.tensors.erase("a_scale");
  setFloats("a_scale_tma", {2, 4}, {1, 3, 5, NAN, 2, 4, 6, NAN});
  EXPECT_EQ(getLastOutput(), 128 * 5 * 3 + 72 * 6 * 4);
}

TEST_F(CaseFile, OnlyLiveMaskedRowsMustBeFinite) {
  setExperts("fp8_grouped_masked");
  setBytes("a", "F8_E4M3", {2, 2, 128},
           std::string(128, 0x38) + std::string(384, 0x7F));
  file.tensors.erase("a_scale");
  setFloats("a_scale_tma", {2, 1, 4}, {3, NAN, NAN, NAN, NAN, NAN, NAN, NAN});
  setIntegers("masked_m", {1, 0});
  EXPECT_EQ(getLastOutput(), 128 * 3 * 2);
  setIntegers("masked_m", {2, 0});
  EXPECT_ERROR(parseCase(file), "'a' has a NaN or an infinity in row 1");
  setIntegers("masked_m", {1, 3});
  EXPECT_ERROR(parseCase(file), "'masked_m' gives expert 1 3 live rows");
  setIntegers("masked_m", {-1, 0});
  EXPECT_ERROR(parseCase(file), "a count must be from 0 to M = 2");
  setIntegers("masked_m", {1});
  EXPECT_ERROR(parseCase(file), "'masked_m' has shape [1], but E = 2");
}

TEST_F(CaseFile, ContiguousExpertsStartAtMultiplesOf128) {
  setExperts("fp8_grouped_contiguous");
  setBytes("a", "F8_E4M3", {3, 128}, std::string(384, 0x38));
  setFloats("a_scale", {3, 1}, {1, 5, NAN});
  setIntegers("m_indices", {0, 0, -1});
  EXPECT_EQ(getLastOutput(), 128 * 5 * 2);
  setIntegers("m_indices", {0, 1, -1});
  EXPECT_ERROR(parseCase(file), "'m_indices' starts expert 1 at row 1");
  setIntegers("m_indices", {0, -1, 0});
  EXPECT_ERROR(parseCase(file), "'m_indices' starts expert 0 at row 2");
  setIntegers("m_indices", {2, 2, 2});
  EXPECT_ERROR(parseCase(file), "'m_indices' is 2 in row 0");
  setIntegers("m_indices", {0, 0, -2});
  EXPECT_ERROR(parseCase(file), "'m_indices' is -2 in row 2");
}

TEST_F(CaseFile, MetadataChoosesTheRecipe) {
  setBytes("x", "F16", {1, 4}, std::string(8, 0));
  auto getQuantization = [&] {
    return take(parseCase(file, "fp8_cast_1x128"))
        .problem.quantization.value_or(Quantization());
  };
  EXPECT_EQ(getQuantization().recipe, Recipe::InverseAmax);
  file.metadata["recipe"] = "b";
  EXPECT_EQ(getQuantization().recipe, Recipe::InverseScale);
  EXPECT_FALSE(getQuantization().powerOfTwo);
  file.metadata["recipe"] = "ue8m0";
  EXPECT_TRUE(getQuantization().powerOfTwo);
  file.metadata["recipe"] = "c";
  EXPECT_ERROR(parseCase(file, "fp8_cast_1x128"), "recipe is 'c'");
}

TEST_F(CaseFile, AGateTakesAnyLeadingAxes) {
  setBytes("x", "BF16", {2, 3, 4}, std::string(48, 0));
  EXPECT_EQ(take(parseCase(file, "silu_and_mul")).m, 6);
  setBytes("x", "BF16", {8, 3}, std::string(48, 0));
  EXPECT_ERROR(parseCase(file, "silu_and_mul"), "a gate cannot halve");
  setBytes("x", "BF16", {int64_t{1} << 40, int64_t{1} << 40, 0}, "");
  EXPECT_ERROR(parseCase(file, "silu_and_mul"), "more than 16777216 rows");
}

TEST_F(CaseFile, ReadsPackedExponents) {
  file.tensors.erase("a_scale");
  file.tensors.erase("b_scale");
  setBytes("a_scale_packed", "I32", {1, 4},
           "\177\177??\177\177??\200\176??????");
  std::string weights(4 * 132, '\177');
  weights[4 * 128] = '\201';
  setBytes("b_scale_packed", "I32", {1, 132}, weights);
  EXPECT_ERROR(parseCase(file), "changes at row 129, inside a block");
  weights[4 * 129] = '\201';
  setBytes("b_scale_packed", "I32", {1, 132}, weights);
  EXPECT_EQ(getLastOutput(), 128 * 2 * 4 + 72 * 0.5);
}

TEST_F(CaseFile, TakesTheOutputTypeAndABias) {
  file.metadata["out_dtype"] = "f16";
  setFloats("bias", {130}, std::vector<float>(130, 0.5));
  EXPECT_EQ(take(parseCase(file)).problem.output, ElementType::F16);
  EXPECT_EQ(getLastOutput(), 128 * 5 * 3 + 72 * 6 * 4 + 0.5);
}

TEST_F(CaseFile, TellsTensorScalesFromTokenScales) {
  file.metadata["op"] = "fp8_gemm";
  setFloats("a_scale", {3}, {1, 2, 3});
  setFloats("b_scale", {}, {0.5});
  EXPECT_EQ(take(parseCase(file)).problem.b.scale->blocking, perTensor);
  EXPECT_EQ(getLastOutput(), 200 * 3 * 0.5);
}

TEST_F(CaseFile, TakesEitherFp8TypeForEachSide) {
  // As e5m2, the codes are 0.5.
  file.tensors["b"].dtype = "F8_E5M2";
  EXPECT_EQ(getLastOutput(), (128 * 5 * 3 + 72 * 6 * 4) * 0.5);
  file.tensors["a"].dtype = "F8_E5M2";
  EXPECT_EQ(getLastOutput(), (128 * 5 * 3 + 72 * 6 * 4) * 0.25);
}

TEST_F(CaseFile, ReadsInt8WithOrWithoutAZeroPoint) {
  file.metadata["op"] = "int8_scaled_mm";
  EXPECT_ERROR(parseCase(file), "tensor 'a' is 'F8_E4M3', but must be I8");
  file.tensors["a"].dtype = file.tensors["b"].dtype = "I8";
  EXPECT_ERROR(parseCase(file), "tensor 'scale_a' is missing");
  setFloats("scale_a", {3}, {1, 2, 3});
  setFloats("scale_b", {}, {0.5});
  EXPECT_EQ(getLastOutput(), 200 * 56 * 56 * 1.5);
  setBytes("zero_a", "I8", {3}, "\1\2\xFC");
  EXPECT_EQ(getLastOutput(), 200 * 60 * 56 * 1.5);
  setBytes("zero_a", "I32", {1}, {"\0\1\0\0", 4});
  EXPECT_EQ(getLastOutput(), 200 * -200 * 56 * 1.5);
  setBytes("zero_a", "I32", {1}, {"\0\0\4\0", 4});
  EXPECT_EQ(getLastOutput(), 200.0 * (56 - 262144) * 56 * 1.5);

  setFloats("zero_a", {1}, {1});
  EXPECT_ERROR(parseCase(file), "'zero_a' is 'F32', but must be I8 or I32");
}

TEST_F(CaseFile, TakesNoRows) {
  setBytes("a", "F8_E4M3", {0, 200}, "");
  setFloats("a_scale", {0, 2}, {});
  EXPECT_EQ(take(parseCase(file)).m, 0);
}

TEST_F(CaseFile, NeedsAKnownOperation) {
  EXPECT_ERROR(parseCase(file, "gemv"), "'gemv' is not supported");
  file.metadata.clear();
  EXPECT_ERROR(parseCase(file), "names no 'op'");
  ASSERT_OK(parseCase(file, "fp8_block_gemm"));
}

TEST_F(CaseFile, NamesTheTensorAtFault) {
  Safetensors good = file;
  auto refuse = [&] { return parseCase(std::exchange(file, good)); };
  file.tensors.erase("b_scale");
  EXPECT_ERROR(refuse(), "tensor 'b_scale' is missing");
  file.tensors["a"].dtype = "I8";
  EXPECT_ERROR(refuse(), "tensor 'a' is 'I8', but must be F8_E4M3");
  file.tensors["a"].shape = {600};
  EXPECT_ERROR(refuse(), "tensor 'a' has shape [600], but must be a matrix");
  file.tensors["a"].shape = {6, 100};
  EXPECT_ERROR(refuse(), "K is 100 in tensor 'a', but 200 in tensor 'b'");
  file.tensors["a_scale"].shape = {2, 3};
  EXPECT_ERROR(refuse(), "[2, 3], but M = 3, N = 130 and K = 200 need [3, 2]");
  setBytes("b", "F8_E4M3", {0, 200}, "");
  EXPECT_ERROR(refuse(), "N is 0");
  setFloats("bias", {1}, {1});
  EXPECT_ERROR(refuse(), "tensor 'bias' has shape [1]");
  setFloats("b_scale", {2, 2}, {1, 2, 3, INFINITY});
  EXPECT_ERROR(refuse(), "'b_scale' has a NaN or an infinity in row 1");
  file.metadata["out_dtype"] = "e4m3";
  EXPECT_ERROR(refuse(), "out_dtype is 'e4m3'");
}

// The files' results were computed by other code, so this also vouches for the
// reference.
TEST(GoldenCases, EveryLayoutGivesTheExpectedProduct) {
  StringRef folder = std::getenv("QGEMM_GOLDEN_DIR");
  if (folder.empty())
    GTEST_SKIP() << "needs QGEMM_GOLDEN_DIR";
  for (const auto &[name, removed] :
       std::vector<std::pair<StringRef, std::vector<std::string>>>{
           {"fp8_block_gemm", {}},
           {"fp8_block_gemm", {"a_scale"}},
           {"fp8_block_gemm_ue8m0", {}},
           {"fp8_block_gemm_ue8m0", {"a_scale", "a_scale_tma", "b_scale"}},
           {"int8_scaled_mm", {}},
           {"int8_scaled_mm_bias", {}},
           {"qserve_w4a8_per_chn", {}},
           {"qserve_w4a8_per_group", {}}}) {
    auto buffer =
        take(readFile((folder + "/ops/" + name + ".safetensors").str()));
    Safetensors file = take(parseSafetensors(buffer->getBuffer()));
    for (const std::string &tensor : removed)
      file.tensors.erase(tensor);
    Reference reference = Reference::compute(take(parseCase(file)));
    StringRef expected = file.tensors["expected"].bytes;
    ASSERT_EQ(expected.size(), 4 * reference.elements.size());
    for (auto [index, element] : enumerate(reference.elements)) {
      auto stored = std::bit_cast<float>(
          support::endian::read32le(expected.data() + 4 * index));
      // A few roundings to F32, of the terms and of their sum.
      ASSERT_NEAR(element.value, stored, 0x1p-21 * std::sqrt(element.energy));
    }
  }
}

namespace {
/// An HQQ case with M = 1, N = 2 and K = 32, whose activations are ones.
class WeightOnlyCase : public CaseFile {
protected:
  WeightOnlyCase() {
    file = {{}, {{"op", "hqq_int4"}}};
    setOnes(32);
    setBytes("w_packed", "U8", {16, 2}, std::string(32, '\xF1'));
    setFloats("scales", {2, 2}, {9, 1, 9, 2});
    setFloats("zeros", {2, 2}, {9, 0.5, 9, -1});
  }

  void setOnes(int64_t columns) {
    // 1 in F16.
    std::string ones;
    for (int64_t column = 0; column < columns; ++column)
      ones += {'\0', '\x3C'};
    setBytes("a", "F16", {1, columns}, ones);
  }
};
} // namespace

TEST_F(WeightOnlyCase, ReadsHqqInBothDirections) {
  EXPECT_EQ(getLastOutput(), 16 * (7.5 * 1 + 9 * 2));
  EXPECT_EQ(take(parseCase(file)).problem.output, ElementType::F16);
  // Signed bytes hold signed codes: here 1 and -1.
  file.tensors["w_packed"].dtype = "I8";
  EXPECT_EQ(getLastOutput(), 16 * (-0.5 * 1 + 1 * 2));

  file.metadata["transposed"] = "true";
  EXPECT_ERROR(parseCase(file),
               "[1, 32], but M = 1, N = 2 and K = 32 need [1, 2]");
  setOnes(2);
  EXPECT_EQ(getLastOutput(), (-1 - 9) * 9 + (-1 + 1) * 2);
}

TEST_F(WeightOnlyCase, TakesAShortLastGroupFromTheMetadata) {
  file.metadata["group_size"] = "24";
  EXPECT_EQ(getLastOutput(), 24 * 7.5 * 1 + 8 * 9 * 2);
}

TEST_F(WeightOnlyCase, ReadsTinygemm) {
  file.metadata["op"] = "tinygemm_int4";
  setBytes("w_packed", "U8", {2, 16}, std::string(32, '\x9B'));
  // A scale of 2 and an offset of 1.
  setBytes("scales_and_zeros", "F16", {1, 2, 2}, {"\0\0\0\0\0\x40\0\x3C", 8});
  EXPECT_EQ(getLastOutput(), 32 * (2 * 2 + 1));
}

TEST_F(WeightOnlyCase, PrefersPlainFp8Weights) {
  file.metadata["op"] = "fp8_weight_only";
  EXPECT_ERROR(parseCase(file), "'w_packed' is 'U8', but must be I32");
  setFloats("scale", {1, 64}, std::vector<float>(64, 3));
  setFloats("scale_marlin", {1, 64}, std::vector<float>(64, 5));
  // Codes of 1, 2 and 4.
  setBytes("w", "F8_E4M3", {32, 64}, std::string(2048, 0x38));
  setBytes("w_packed", "I32", {8, 64}, std::string(2048, 0x40));
  setBytes("w_marlin", "I32", {2, 256}, std::string(2048, 0x48));
  for (auto [removed, weight] : {std::pair{"", 1 * 3},
                                 {"w", 2 * 3},
                                 {"w_packed", 4 * 3},
                                 {"scale", 4 * 5}}) {
    file.tensors.erase(removed);
    EXPECT_EQ(getLastOutput(), 32 * weight);
  }
  setBytes("w_marlin", "I32", {4, 128}, std::string(2048, 0));
  EXPECT_ERROR(parseCase(file), "has 128 columns, but Marlin's tiles need");
  setBytes("w", "F8_E4M3", {32, 8}, std::string(256, 0));
  EXPECT_ERROR(parseCase(file), "needs N to be a multiple of 32, but N = 8");
}

TEST_F(WeightOnlyCase, NamesWhatIsWrong) {
  setFloats("zeros", {2, 2}, {0, NAN, 0, 0});
  EXPECT_ERROR(parseCase(file),
               "'zeros' has a NaN or an infinity in its unpacked row 1");
  setFloats("zeros", {1, 2}, {0, 0});
  EXPECT_ERROR(
      parseCase(file),
      "'zeros' has shape [1, 2], but M = 1, N = 2 and K = 32 need [2, 2]");
  setFloats("scales", {3, 2}, std::vector<float>(6));
  EXPECT_ERROR(parseCase(file), "3 groups, which do not divide K = 32");
  file.metadata["group_size"] = "0";
  EXPECT_ERROR(parseCase(file), "group_size is '0'");
  setBytes("w_packed", "U8", {int64_t{1} << 62, 0}, "");
  EXPECT_ERROR(parseCase(file), "N is 0");
  file.metadata["transposed"] = "yes";
  EXPECT_ERROR(parseCase(file),
               "transposed is 'yes', but must be true or false");
}

namespace {
/// M = 2, N = 32 and K = 160. Activations are 2, and the last channel's
/// codes 9.
class QServeCase : public CaseFile {
protected:
  QServeCase() {
    file = {};
    setBytes("a", "I8", {2, 160}, std::string(320, 2));
    setBytes("qweight", "I8", {32, 80}, std::string(2560, '\x91'));
    setFloats("a_scale", {2}, {1, 0.5});
    setFloats("w_scale", {32}, std::vector<float>(32, 3));
  }
};
} // namespace

TEST_F(QServeCase, SubtractsTheScaledZeroTimesTheGivenSum) {
  file.metadata["op"] = "qserve_w4a8_per_chn";
  setFloats("w_szero", {32}, std::vector<float>(32, 5));
  setFloats("a_sum", {2}, {0, 7});
  EXPECT_EQ(getLastOutput(), 160 * 9 * 3 - 5 * 7);
  EXPECT_EQ(take(parseCase(file)).problem.output, ElementType::F16);

  setFloats("a_sum", {1}, {7});
  EXPECT_ERROR(parseCase(file), "'a_sum' has shape [1]");
  file.tensors["qweight"].shape = {16, 160};
  EXPECT_ERROR(parseCase(file), "N = 16 and K = 320, but QServe's tiles need");
  file.tensors["qweight"].shape = {160, 16};
  EXPECT_ERROR(parseCase(file), "'a' has shape [2, 160], but");
}

TEST_F(QServeCase, ReadsAShortLastGroupWithAnUnsignedScale) {
  file.metadata["op"] = "qserve_w4a8_per_group";
  setBytes("scale_i8", "I8", {2, 32},
           std::string(32, 2) + std::string(32, '\x80'));
  setBytes("zero_i8", "I8", {2, 32}, std::string(64, '\xFF'));
  EXPECT_EQ(getLastOutput(), 3 * (128 * 17 + 32 * (9 * 128 - 1)));
  file.metadata["group_size"] = "32";
  EXPECT_ERROR(parseCase(file), "'scale_i8' has shape [2, 32], but");
}
