//===- Bound.cpp - What a product's roundings explain ---------------------===//

#include "Bound.h"

#include "qgemm/Reference/Check.h"
#include "qgemm/Support/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

static double getFp8SumError(const GemmSpec &gemm) {
  // The tensor cores truncate each FP8 product at 2^-13 of the running sum. In
  // one promotion interval, 128 such steps wander by sqrt(128) * 2^-13, which
  // is under 2^-9. Without promotion the walk is as long as K.
  constexpr double promotionInterval = 128;
  double intervals =
      gemm.fastAccumulation
          ? std::max(1.0, static_cast<double>(gemm.k) / promotionInterval)
          : 1;
  return 0x1p-9 * std::sqrt(intervals);
}

static double getWideSumError(const GemmSpec &gemm) {
  // An MMA adds 16 products, and truncates both them and the FP32 sum. Such
  // errors can all lean one way. The steps of the epilogue count as a few more.
  constexpr double otherSteps = 8;
  return 0x1p-22 * (static_cast<double>(gemm.k) / 16 + otherSteps);
}

static bool changesAlongSum(const GemmSpec &gemm,
                            const std::optional<Scale> &scale) {
  return scale &&
         !(gemm.transposed ? scale->blocking.rows : scale->blocking.columns)
              .isWhole();
}

static double getIntegerSumError(const GemmSpec &gemm) {
  // The sum is exact. FP32 rounds its conversion, its products with up to four
  // scales, the offset's term and their sum, and the bias.
  constexpr double epilogueSteps = 8;
  // A float scale that changes along K may promote after each MMA of 32 terms.
  bool promotes =
      any_of(std::array{gemm.a.scale, gemm.a.outerScale, gemm.b.scale,
                        gemm.b.outerScale},
             [&](const std::optional<Scale> &scale) {
               return changesAlongSum(gemm, scale) && !isInteger(scale->type);
             });
  double promotions =
      promotes ? std::ceil(static_cast<double>(gemm.k) / 32) : 0;
  return 0x1p-24 * (epilogueSteps + promotions);
}

/// How often decoding may round a weight to the activations' type.
static int countWeightRoundings(const GemmSpec &gemm) {
  const Format &b = gemm.b;
  return !holdsExactly(gemm.a.codes, b.codes) +
         (b.zero && !isInteger(b.zero->type)) +
         (b.offset || changesAlongSum(gemm, b.scale)) +
         changesAlongSum(gemm, b.outerScale);
}

static double getDecodingError(const GemmSpec &gemm) {
  // The roundings are independent, so they add in squares. Each averages under
  // half a roundoff, and a row is never divided by less than half its expected
  // norm. A row of N errors strays from that average by 1 / sqrt(2N); this
  // allows nearly three times as much.
  return getLimits(gemm.a.codes).roundoff *
         std::sqrt(countWeightRoundings(gemm)) * (1 + 2 / std::sqrt(gemm.n));
}

double qgemm::getErrorBeforeOutput(const GemmSpec &gemm) {
  if (isFp8(gemm.a.codes))
    return getFp8SumError(gemm);
  if (isInteger(gemm.a.codes))
    return getIntegerSumError(gemm);
  return getWideSumError(gemm) + getDecodingError(gemm);
}

double qgemm::getErrorBound(const GemmSpec &gemm) {
  constexpr double loosest = 8e-3;
  return std::min(loosest,
                  getLimits(gemm.output).roundoff + getErrorBeforeOutput(gemm));
}

ElementBound::ElementBound(const GemmSpec &gemm) {
  if (getBitWidth(gemm.a.codes) == 8) {
    ofSum = getErrorBeforeOutput(gemm);
    return;
  }
  ofSum = getWideSumError(gemm);
  // One element has no average to rely on. A rounding's deviation is 0.43 of a
  // roundoff, so this is seven of them.
  ofTerms = 3 * getLimits(gemm.a.codes).roundoff *
            std::sqrt(countWeightRoundings(gemm));
}

double ElementBound::get(const Reference::Element &element) const {
  double terms = std::sqrt(element.energy);
  return ofSum * (std::abs(element.value) + terms + element.cancelled) +
         ofTerms * terms;
}
