//===- ElementCheckTest.cpp - Wrong gates and quantisers are noticed ------===//

#include "Matchers.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Reference/Check.h"
#include "qgemm/Reference/Quantized.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"

#include <cmath>
#include <numeric>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using testing::HasSubstr;
using enum ElementType;

namespace {
enum class Slip : uint8_t {
  None,
  SwappedHalves,
  UnroundedProduct,
  UnroundedGate,
  SiluOffByAThousandth,
  ProductOffByAPercent,
};

struct Drawn : Operands {
  Problem problem;
};
} // namespace

static std::vector<float> computeRow(const Problem &problem,
                                     const Reference &reference, size_t index,
                                     Slip slip) {
  std::vector<float> row(problem.n);
  for (auto [column, value] : enumerate(row))
    value =
        problem.hasGemm
            ? reference.getRow(index)[column].value
            : reference.operands[Operand::A].get(reference.rows[index], column);
  if (slip == Slip::ProductOffByAPercent)
    for (float &value : row)
      value *= 1.01F;
  if (slip != Slip::UnroundedProduct)
    roundTo(problem.output, row);
  if (problem.gate == GatedActivation::None)
    return row;

  size_t half = row.size() / 2;
  if (slip == Slip::SwappedHalves)
    std::ranges::rotate(row, row.begin() + half);
  for (size_t column : seq(half)) {
    float silu = row[column] / (1 + std::exp(-row[column]));
    if (slip == Slip::SiluOffByAThousandth)
      silu *= 1.001F;
    if (problem.gate == GatedActivation::RoundedSilu)
      roundTo(problem.output, silu);
    row[column] = silu * row[half + column];
  }
  row.resize(half);
  if (slip != Slip::UnroundedGate)
    roundTo(problem.output, row);
  return row;
}

/// What a kernel with blocks of one row writes, if it makes that slip.
static Outputs simulate(const Drawn &operands, Slip slip = Slip::None) {
  const Problem &problem = operands.problem;
  Outputs outputs;
  for (Operand operand : problem.getSignature().getOutputs()) {
    outputs[operand] =
        take(Matrix::create(problem.describe(operand), operands.m));
    llvm::fill(outputs[operand].getBytes(), poisonByte);
  }
  Reference reference = Reference::compute(operands);
  for (auto [index, row] : enumerate(reference.rows)) {
    std::vector<float> values = computeRow(problem, reference, index, slip);
    MutableArrayRef<uint8_t> out = outputs[Operand::Out].getRow(row);
    if (!problem.quantization) {
      encode(problem.output, values, out.data());
      continue;
    }
    const Quantization &how = *problem.quantization;
    if (how.sums)
      outputs[Operand::OutSums].set(row, 0,
                                    std::reduce(values.begin(), values.end()));
    float given = how.hasGivenScale
                      ? operands[Operand::GivenScale].get(row / operands.m, 0)
                      : 0;
    BlockAxis axis = how.scale.value_or(Scale()).blocking.columns;
    size_t width = axis.isWhole() ? values.size() : axis.size;
    for (int64_t block : seq(axis.countBlocks(values.size()))) {
      auto part =
          MutableArrayRef(values).slice(block * width).take_front(width);
      float amax = 0;
      for (float value : part)
        amax = std::max(amax, std::abs(value));
      BlockScale scale(how, amax, given);
      for (float &value : part)
        value = scale.apply(value);
      if (how.scale)
        encode(
            how.scale->type, scale.scale,
            locateScale(how, outputs[Operand::OutScale], operands.m, row, block)
                .data());
    }
    roundToCodes(how, values);
    std::vector<uint8_t> codes(values.size());
    encode(how.codes, values, codes.data());
    for (auto [column, byte] : enumerate(out))
      byte = how.codes == E2M1 ? codes[2 * column] + 16 * codes[2 * column + 1]
                               : codes[column];
  }
  return outputs;
}

static Drawn draw(StringRef scheme, Variant variant = {}) {
  variant.moeLayout = MoeLayout::Masked;
  variant.experts = 3;
  Problem problem = findScheme(scheme)->getProblem(1088, 544, variant);
  return {take(makeRandomOperands(problem, 40, 0, {33, 0, 40})), problem};
}

static Check judge(const Operands &operands, const Outputs &outputs) {
  return Check::compare(Reference::compute(operands), outputs);
}

static bool passes(const Drawn &operands, Slip slip) {
  return judge(operands, simulate(operands, slip)).passed();
}

TEST(BlockScale, FollowsEachRecipe) {
  Quantization how{.scale = Scale{F32, perRow}, .floor = 1e-4F};
  EXPECT_EQ(BlockScale(how, 0, 0).scale, 1e-4F / 448);
  EXPECT_EQ(BlockScale(how, 3, 0).factor, 1 / (3.0F / 448));
  how.recipe = Recipe::InverseAmax;
  EXPECT_EQ(BlockScale(how, 3, 0).factor, (1 / 3.0F) * 448);
  how.recipe = Recipe::Ratio;
  EXPECT_EQ(BlockScale(how, 3, 0).factor, 448 / 3.0F);
  how.recipe = Recipe::Divide;
  how.powerOfTwo = true;
  EXPECT_EQ(BlockScale(how, 448 * 0x1p-10F, 0).scale, 0x1p-10F);
  EXPECT_EQ(BlockScale(how, 449 * 0x1p-10F, 0).apply(1), 512);
}

TEST(BlockScale, UsesTheRoundedScaleUnderAGlobalOne) {
  Quantization how = *findScheme("quant-nvfp4")->quantization;
  EXPECT_EQ(BlockScale(how, 6.25, 2).scale, 2);
  EXPECT_EQ(BlockScale(how, 6.25, 2).factor, 1);
  EXPECT_EQ(BlockScale(how, 1e6, 2).scale, 448);
  EXPECT_EQ(BlockScale(how, 1e-4, 2).factor, 0);
}

TEST(ElementCheck, LeavesALoneQuantiserNoChoice) {
  for (StringRef scheme : {"quant-fp8", "quant-int8", "quant-nvfp4"}) {
    Drawn operands = draw(scheme);
    Outputs outputs = simulate(operands);
    EXPECT_THAT(judge(operands, outputs).describe(), HasSubstr("passed: all"));
    for (auto &[operand, matrix] : outputs) {
      matrix.getBytes()[0] ^= 1;
      EXPECT_THAT(judge(operands, outputs).describe(),
                  HasSubstr("'" + std::string(getName(operand)) + "' has"));
      matrix.getBytes()[0] ^= 1;
    }
  }
}

TEST(ElementCheck, FindsAnotherRecipeOrTieRule) {
  Drawn operands = draw("quant-fp8");
  EXPECT_FALSE(
      judge(operands, simulate(draw("quant-fp8",
                                    {.quantizer = {.recipe = Recipe::Divide}})))
          .passed());
  operands = draw("quant-int8");
  operands[Operand::A].set(0, 0, 127);
  operands[Operand::A].set(0, 1, -2.5);
  Drawn even = operands;
  even.problem.quantization->tiesAway = false;
  EXPECT_THAT(judge(operands, simulate(even)).describe(),
              HasSubstr("has -2 in expert 0, row 0, column 1, not -3"));
}

TEST(ElementCheck, FindsASumThatMissesAValue) {
  Drawn operands = draw("quant-int8", {.quantizer = {.sums = F32}});
  Outputs outputs = simulate(operands);
  EXPECT_TRUE(judge(operands, outputs).passed());
  const Matrix &sums = outputs[Operand::OutSums];
  sums.set(5, 0, sums.get(5, 0) + 0.02);
  EXPECT_THAT(judge(operands, outputs).describe(), HasSubstr("'out_sums' has"));
}

TEST(ElementCheck, FindsWritesToDeadRowsAndPadding) {
  for (const Drawn &operands :
       {draw("silu-mul"), draw("quant-nvfp4"),
        draw("quant-int8", {.quantizer = {.sums = F16}}),
        draw("quant-fp8", {.quantizer = {.layout = ScaleLayout::Packed}})}) {
    Outputs outputs = simulate(operands);
    EXPECT_TRUE(judge(operands, outputs).passed());
    for (auto &[operand, matrix] : outputs) {
      uint8_t &dead = matrix.getPlane(1).getBytes().back();
      dead = 0;
      EXPECT_EQ(judge(operands, outputs).describe(),
                "FAILED: 1 bytes of dead rows or padding were written");
      dead = poisonByte;
    }
  }
  // Five blocks leave three bytes of a live row's second word unused.
  Drawn operands =
      draw("quant-fp8", {.quantizer = {.layout = ScaleLayout::Packed}});
  Outputs outputs = simulate(operands);
  outputs[Operand::OutScale].getRow(1)[1] = 0;
  EXPECT_EQ(judge(operands, outputs).strayBytes, 1);
}

TEST(ElementCheck, FindsEachSlipOfALoneGate) {
  for (StringRef scheme : {"silu-mul", "silu-mul-fp8", "silu-mul-nvfp4"}) {
    SCOPED_TRACE(scheme.str());
    Drawn operands = draw(scheme);
    Check check = judge(operands, simulate(operands));
    EXPECT_TRUE(check.passed()) << check.describe();
    EXPECT_LT(check.openCount, check.judgedCount / 500);
    EXPECT_FALSE(passes(operands, Slip::SwappedHalves));
    EXPECT_FALSE(passes(operands, Slip::SiluOffByAThousandth));
    EXPECT_EQ(passes(operands, Slip::UnroundedGate), scheme == "silu-mul");
    GatedActivation other = operands.problem.gate == GatedActivation::Silu
                                ? GatedActivation::RoundedSilu
                                : GatedActivation::Silu;
    EXPECT_FALSE(
        judge(operands, simulate(draw(scheme, {.gate = other}))).passed());
  }
}

TEST(ElementCheck, FindsEachSlipAfterAProduct) {
  for (StringRef scheme : {"fp8-block", "w8a8", "w4a16", "bf16"}) {
    for (Ending ending : {Ending::Gate, Ending::GateToFp8}) {
      SCOPED_TRACE(scheme.str());
      Drawn operands = draw(scheme, {.ending = ending});
      EXPECT_TRUE(passes(operands, Slip::None));
      EXPECT_FALSE(passes(operands, Slip::SwappedHalves));
      EXPECT_FALSE(passes(operands, Slip::ProductOffByAPercent));
      if (ending == Ending::GateToFp8)
        EXPECT_FALSE(passes(operands, Slip::UnroundedGate));
      // The others' own errors are as large as this rounding.
      if (scheme == "w8a8" || scheme == "bf16")
        EXPECT_FALSE(passes(operands, Slip::UnroundedProduct));
    }
  }
}

TEST(ElementCheck, LeavesOutOnlyTheRowsThatAreNotFinite) {
  Drawn operands = draw("silu-mul-fp8");
  Outputs outputs = simulate(operands);
  llvm::fill(outputs[Operand::Out].getRow(3), poisonByte);
  EXPECT_FALSE(judge(operands, outputs).passed());
  llvm::fill(operands[Operand::A].getRow(3).take_front(2), poisonByte);
  EXPECT_THAT(judge(operands, outputs).describe(),
              testing::AllOf(HasSubstr("passed"), HasSubstr("leaving out 1 ")));
}

TEST(ElementCheck, ASampleKeepsBlocksAndHalvesWhole) {
  Drawn operands = draw("w8a8", {.ending = Ending::GateToFp8});
  Reference reference = Reference::compute(operands, 1);
  Outputs outputs = simulate(operands);
  Check check = Check::compare(reference, outputs);
  EXPECT_TRUE(check.passed() && check.sampled) << check.describe();
  EXPECT_EQ(check.columns, 3 * 128 + 32);
  outputs[Operand::Out].getRow(119).back() ^= 8;
  EXPECT_THAT(Check::compare(reference, outputs).describe(),
              HasSubstr("expert 2, row 39, column 543"));
}
