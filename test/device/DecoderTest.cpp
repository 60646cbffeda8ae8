//===- DecoderTest.cpp - Every code and every scale of a weight -----------===//
//
// A picks out single weights and the output is F32, so each decoded value is
// seen exactly.
//
//===----------------------------------------------------------------------===//

#include "Flavors.h"

#include "qgemm/Support/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using enum ElementType;

static double roundTo(ElementType type, double value) {
  std::array<uint8_t, 4> bytes{};
  encode(type, static_cast<float>(value), bytes.data());
  decode(type, bytes.data(), value);
  return value;
}

namespace {
/// The activations' type, and whether the GEMM is transposed.
class Decoder : public testing::TestWithParam<std::tuple<ElementType, bool>> {
protected:
  Problem getProblem(StringRef scheme, int64_t rows, int64_t columns,
                     Variant variant) const {
    variant.activations = activations;
    variant.transposed = transposed;
    Problem problem = findScheme(scheme)->getProblem(rows, columns, variant);
    problem.output = F32;
    return problem;
  }

  void expectEveryCode(StringRef scheme, const Variant &variant) const;
  void expectEveryScale(StringRef scheme, ElementType type) const;

  ElementType activations = std::get<0>(GetParam());
  bool transposed = std::get<1>(GetParam());
};
} // namespace

/// Each row holds every code, moved on by one place from the row above, and has
/// a zero point of its own.
static void fillWithEveryCode(const Operands &operands) {
  const GemmSpec &problem = operands.gemm;
  std::vector<float> codes = listValues(problem.b.codes);
  int64_t rows = problem.getWeightRows();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < problem.getWeightColumns(); ++column)
      operands[Operand::B].set(row, column,
                               codes[(row + column) % codes.size()]);
    float zero = codes[row * (codes.size() - 1) / (rows - 1)];
    for (int64_t group = 0;
         group < operands[Operand::BScale].getLayout().columns; ++group) {
      // Powers of two, so that a weight is rounded at most once.
      operands[Operand::BScale].set(row, group,
                                    std::exp2f((row + group) % 3 - 1));
      if (problem.b.zero)
        operands[Operand::BZero].set(
            row, group, isInteger(problem.b.zero->type) ? zero : zero - 1.25F);
      if (problem.b.offset)
        operands[Operand::BOffset].set(row, group, zero / 8);
    }
  }
}

void Decoder::expectEveryCode(StringRef scheme, const Variant &variant) const {
  int64_t codes = int64_t{1} << getBitWidth(findScheme(scheme)->b->codes);
  // The simulator takes a sample of the 8-bit zero points.
  int64_t rows = isOnGpu() ? std::max<int64_t>(codes, 16) : 16;
  int64_t columns = std::max<int64_t>(codes, 64);
  Problem problem = getProblem(scheme, rows, columns, variant);
  SCOPED_TRACE(take(reprint(problem)).text);
  Operands operands = makeOnes(problem, problem.k);
  setIdentity(operands);
  fillWithEveryCode(operands);

  Matrix output = take(run(operands));
  std::vector<double> weights(columns);
  for (int64_t row = 0; row < rows; ++row) {
    readWeights(operands, row, 0, weights);
    for (auto [column, weight] : enumerate(weights))
      ASSERT_EQ(transposed ? output.get(row, column) : output.get(column, row),
                roundTo(activations, weight))
          << "code " << operands[Operand::B].get(row, column) << " at " << row
          << ", " << column;
  }
}

// Each way of applying a scale has its own instructions: in the epilogue, in
// 16 bits, and in 32.
static constexpr std::array<Variant, 3> scalings{
    {{.blocking = perRow},
     {.blocking = perGroup(32)},
     {.scaleType = F32, .blocking = perGroup(32)}}};

TEST_P(Decoder, ReadsEveryIntegerCode) {
  using enum ZeroPoint;
  for (StringRef scheme : {"w4a16", "w8a16"}) {
    for (Variant variant : scalings) {
      for (ZeroPoint kind : {None, Integer, Float, Offset}) {
        variant.zeroPoint = kind;
        expectEveryCode(scheme, variant);
      }
    }
  }
}

TEST_P(Decoder, ReadsEveryCodeOfOtherWidths) {
  using enum ZeroPoint;
  for (StringRef scheme : {"w2a16", "w3a16", "w5a16", "w6a16", "w7a16"})
    for (ZeroPoint kind : {None, Integer})
      expectEveryCode(scheme, {.blocking = perGroup(32), .zeroPoint = kind});
}

TEST_P(Decoder, ReadsEveryFloatCode) {
  for (StringRef scheme : {"w8a16-fp8", "nvfp4-a16", "mxfp4-a16", "nf4-a16"}) {
    expectEveryCode(scheme, {});
    for (const Variant &variant : scalings)
      expectEveryCode(scheme, variant);
  }
}

void Decoder::expectEveryScale(StringRef scheme, ElementType type) const {
  // The simulator takes a sample that still has each exponent and sign.
  std::vector<float> scales =
      listValues(type, isOnGpu() || getBitWidth(type) == 8 ? 1 : 127);
  // A scale that is not promoted rounds the weight to the activations' type.
  bool mayRound =
      !holdsExactly(activations, type) && (transposed || activations == BF16);
  if (mayRound)
    erase_if(scales, [&](float scale) {
      return std::abs(scale) > getLimits(activations).largest;
    });

  constexpr int64_t groupSize = 32;
  auto side = static_cast<int64_t>(std::ceil(std::sqrt(scales.size())));
  Problem problem =
      getProblem(scheme, side, side * groupSize,
                 {.scaleType = type, .blocking = perGroup(groupSize)});
  SCOPED_TRACE(take(reprint(problem)).text);
  Operands operands = makeOnes(problem, side);
  // Row m of A picks out group m, or row m when transposed.
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < side; ++row)
    operands[Operand::A].set(row, transposed ? row : row * groupSize, 1);
  for (auto [index, scale] : enumerate(scales))
    operands[Operand::BScale].set(index / side, index % side, scale);

  Matrix output = take(run(operands));
  for (auto [index, scale] : enumerate(scales)) {
    int64_t row = index / side;
    int64_t group = index % side;
    ASSERT_THAT(
        transposed ? output.get(row, group * groupSize)
                   : output.get(group, row),
        testing::AnyOf(scale, mayRound ? roundTo(activations, scale) : scale));
  }
}

TEST_P(Decoder, ReadsEveryScale) {
  for (ElementType type : {F16, BF16, F32})
    for (StringRef scheme : {"w4a16", "w8a16-fp8"})
      expectEveryScale(scheme, type);
  expectEveryScale("nvfp4-a16", E4M3);
  expectEveryScale("mxfp4-a16", E8M0);
}

INSTANTIATE_TEST_SUITE_P(
    Values, Decoder,
    testing::Combine(testing::Values(F16, BF16), testing::Bool()),
    [](const auto &info) {
      return std::string(getName(std::get<0>(info.param))) +
             (std::get<1>(info.param) ? "_transposed" : "");
    });
