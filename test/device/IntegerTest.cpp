//===- IntegerTest.cpp - Integer products are exact -----------------------===//
//
// Float scales are 1 and the output is F32, so it must be the sum itself,
// rounded once.
//
//===----------------------------------------------------------------------===//

#include "Flavors.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using enum ElementType;

static Problem getExactProblem(StringRef scheme, int64_t n, int64_t k,
                               const Variant &variant = {}) {
  Problem problem = findScheme(scheme)->getProblem(n, k, variant);
  problem.output = F32;
  return problem;
}

static void expectExact(const Operands &operands,
                        const std::string &schedule = {}) {
  SCOPED_TRACE(schedule + "\n" + take(reprint(*operands.kernel)).text);
  auto kernel = take(loadKernel(*operands.kernel, operands.m, schedule));
  Matrix output = take(run(*kernel, operands));
  Reference reference = Reference::compute(operands);
  ASSERT_FALSE(reference.isSampled());
  for (int64_t row : reference.rows)
    for (auto [column, element] : enumerate(reference.getRow(row)))
      ASSERT_EQ(output.get(row, column), static_cast<float>(element.value))
          << "at " << row << ", " << column;
}

TEST(Integers, RandomSumsAreExact) {
  for (const auto &[scheme, variant] :
       {std::pair<StringRef, Variant>{"w8a8", {}},
        {"w8a8", {.activationZero = true}},
        {"w4a8-channel", {}},
        {"w4a8-channel",
         {.zeroPoint = ZeroPoint::Integer, .activationZero = true}},
        {"w4a8-group", {}},
        {"w4a8-group", {.activationZero = true}}}) {
    Problem problem =
        getExactProblem(scheme, 72, isOnGpu() ? 10944 : 1088, variant);
    for (auto [m, schedule] :
         {std::pair{5, "split_k = 1"}, {19, "split_k = 3"}, {130, ""}}) {
      Operands operands = take(makeRandomOperands(problem, m));
      for (Operand operand : problem.getSignature().getInputs())
        if (const Scale *scale = problem.getScale(operand);
            scale && !isInteger(scale->type))
          operands[operand].fill(1);
      expectExact(operands, schedule);
    }
  }
}

TEST(Integers, TheLongestSumsOfTheLargestTermsDoNotWrap) {
  Operands plain = makeOnes(getExactProblem("w8a8", 2, 131071), 1);
  plain[Operand::A].fill(-128);
  plain[Operand::B].fill(-128);
  expectExact(plain);

  Operands centred =
      makeOnes(getExactProblem("w8a8", 2, 131071, {.activationZero = true}), 1);
  centred[Operand::A].fill(127);
  centred[Operand::AZero].fill(-128);
  centred[Operand::B].fill(-128);
  expectExact(centred);

  for (Problem longer : {Problem{plain.gemm}, Problem{centred.gemm}}) {
    ++longer.k;
    EXPECT_ERROR(compile(longer, 1), "fit 32 bits");
  }
}

// Each half of the sum is odd and far past 2^24, so FP32 holds neither.
TEST(Integers, LargeSumsThatCancelLoseNothing) {
  constexpr int64_t k = 8192;
  for (StringRef scheme : {"w8a8", "w4a8-group"}) {
    Operands operands = makeOnes(getExactProblem(scheme, 8, k), 1);
    operands[Operand::B].fill(scheme == "w8a8" ? 127 : 15);
    if (scheme != "w8a8") {
      operands[Operand::BScale].fill(8);
      operands[Operand::BOffset].fill(7);
    }
    for (int64_t column = 0; column < k; ++column)
      operands[Operand::A].set(0, column, column < k / 2 ? 127 : -127);
    operands[Operand::A].set(0, 0, 126);
    operands[Operand::A].set(0, k - 1, -124);
    for (const char *schedule : {"split_k = 1", "split_k = 2", "split_k = 4"})
      expectExact(operands, schedule);
  }
}

TEST(Integers, AZeroPointIsSubtractedBeforeAnyRounding) {
  Problem problem = getExactProblem("w8a8", 8, 8191, {.activationZero = true});
  for (ElementType type : {S8, I32}) {
    problem.a.zero->type = type;
    Operands operands = makeOnes(problem, 2);
    for (Operand operand : {Operand::A, Operand::AZero, Operand::B})
      operands[operand].fill(-127);
    operands[Operand::A].set(1, 77, -126);
    for (const char *schedule : {"split_k = 1", "split_k = 2"})
      expectExact(operands, schedule);
  }
}

// A row of values that are all far from 0 has such a zero point.
TEST(Integers, AZeroPointFarFromTheCodesDoesNotWrap) {
  Problem problem = getExactProblem("w8a8", 8, 4099, {.activationZero = true});
  problem.a.zero->type = I32;
  constexpr std::array zeros{5001.F,      -5001.F, 16777215.F,
                             -16777215.F, 0x1p30F, -0x1p31F};
  Operands operands = take(makeRandomOperands(problem, std::ssize(zeros)));
  operands[Operand::AScale].fill(1);
  operands[Operand::BScale].fill(1);
  for (int64_t column = 0; column < problem.k; ++column) {
    operands[Operand::B].set(0, column, 127);
    operands[Operand::B].set(1, column, -128);
  }
  for (auto [row, zero] : enumerate(zeros))
    operands[Operand::AZero].set(row, 0, zero);
  // Past 2^48 there are two roundings, so those rows have no sum to add.
  for (int64_t column = 0; column < problem.k; ++column)
    for (int64_t row : {4, 5})
      operands[Operand::A].set(row, column, 0);
  for (const char *schedule :
       {"swap = false, split_k = 1", "swap = true, split_k = 2"})
    expectExact(operands, schedule);
}

//===----------------------------------------------------------------------===//
// Decoders
//===----------------------------------------------------------------------===//

static constexpr int64_t groupSize = 32;
static constexpr int64_t rowGroups = 2;

/// With A the identity, the output shows each weight.
static Operands makeDecoderOperands(const Problem &problem) {
  Operands operands = makeOnes(problem, problem.k);
  setIdentity(operands);
  return operands;
}

/// Cycles through `codes`, from a place that differs from row to row.
static void fillGroup(const Operands &operands, int64_t row, int64_t group,
                      ArrayRef<float> codes) {
  for (int64_t index = 0; index < groupSize; ++index)
    operands[Operand::B].set(row, group * groupSize + index,
                             codes[(row + index) % codes.size()]);
}

TEST(Integers, EveryCodeIsDecodedWithEveryScaleAndOffsetThatFit) {
  // The simulator takes every scale, each with a few offsets.
  int64_t step = isOnGpu() ? 1 : 61;
  int64_t pairs = 65536 / step;
  for (auto [type, hasOffset] :
       {std::pair{U4, true}, {S4, true}, {U4, false}, {S4, false}}) {
    Problem problem =
        getExactProblem("w4a8-group", (hasOffset ? pairs : 256) / rowGroups,
                        rowGroups * groupSize,
                        {.blocking = perGroup(groupSize), .weights = type});
    if (!hasOffset)
      problem.b.offset.reset();
    Operands operands = makeDecoderOperands(problem);
    for (int64_t index = 0; index < problem.n * rowGroups; ++index) {
      int64_t row = index / rowGroups;
      int64_t group = index % rowGroups;
      int64_t pair = index * step;
      float scale = pair % 256;
      float offset = hasOffset ? pair / 256 - 128 : 0;
      operands[Operand::BScale].set(row, group, scale);
      if (hasOffset)
        operands[Operand::BOffset].set(row, group, offset);
      std::vector<float> codes = listValues(type);
      erase_if(codes, [&](float code) {
        return code * scale + offset < -128 || code * scale + offset > 127;
      });
      fillGroup(operands, row, group, codes);
    }
    expectExact(operands);
  }
}

static void expectEveryCodeAndZero(const Problem &problem) {
  Operands operands = makeDecoderOperands(problem);
  std::vector<float> codes = listValues(problem.b.codes);
  for (int64_t row = 0; row < problem.n; ++row) {
    for (int64_t group = 0; group < rowGroups; ++group) {
      fillGroup(operands, row, group, codes);
      if (problem.b.zero)
        operands[Operand::BZero].set(row, group, codes[(row + 5 * group) % 16]);
    }
  }
  expectExact(operands);
}

TEST(Integers, EveryCodeIsDecodedWithEveryZeroPoint) {
  for (ElementType activations : {S8, E4M3, E5M2}) {
    for (ElementType type : {U4, S4}) {
      for (Blocking scales : {perRow, perGroup(groupSize)}) {
        Problem problem = getExactProblem(
            "w4a8-fp8", 16, rowGroups * groupSize,
            {.activations = activations, .blocking = scales, .weights = type});
        expectEveryCodeAndZero(problem);
        problem.b.zero = Scale{type, perGroup(groupSize)};
        expectEveryCodeAndZero(problem);
      }
    }
  }
}
