//===- Bound.cpp - What a product's roundings explain ---------------------===//

#include "Bound.h"

#include "qgemm/Reference/Check.h"
#include "qgemm/Reference/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

static double getFp8SumError(const Problem &problem) {
  // The tensor cores truncate each FP8 product at 2^-13 of the running sum. In
  // one promotion interval, 128 such steps wander by sqrt(128) * 2^-13, which
  // is under 2^-9. Without promotion the walk is as long as K.
  constexpr double promotionInterval = 128;
  double intervals =
      problem.fastAccumulation
          ? std::max(1.0, static_cast<double>(problem.k) / promotionInterval)
          : 1;
  return 0x1p-9 * std::sqrt(intervals);
}

static double getWideSumError(const Problem &problem) {
  // An MMA adds 16 products, and truncates both them and the FP32 sum. Such
  // errors can all lean one way. The steps of the epilogue count as a few more.
  constexpr double otherSteps = 8;
  return 0x1p-22 * (static_cast<double>(problem.k) / 16 + otherSteps);
}

static bool changesAlongSum(const Problem &problem,
                            const std::optional<Scale> &scale) {
  return scale &&
         !(problem.transposed ? scale->blocking.rows : scale->blocking.columns)
              .isWhole();
}

static double getIntegerSumError(const Problem &problem) {
  // The sum is exact. FP32 rounds its conversion, its products with up to four
  // scales, the offset's term and their sum, and the bias.
  constexpr double epilogueSteps = 8;
  // A float scale that changes along K may promote after each MMA of 32 terms.
  bool promotes = any_of(std::array{problem.a.scale, problem.a.outerScale,
                                    problem.b.scale, problem.b.outerScale},
                         [&](const std::optional<Scale> &scale) {
                           return changesAlongSum(problem, scale) &&
                                  !isInteger(scale->type);
                         });
  double promotions =
      promotes ? std::ceil(static_cast<double>(problem.k) / 32) : 0;
  return 0x1p-24 * (epilogueSteps + promotions);
}

/// How often decoding may round a weight to the activations' type.
static int countWeightRoundings(const Problem &problem) {
  const Format &b = problem.b;
  return (b.zero && !isInteger(b.zero->type)) +
         (b.offset || changesAlongSum(problem, b.scale)) +
         changesAlongSum(problem, b.outerScale);
}

static double getDecodingError(const Problem &problem) {
  // The roundings are independent, so they add in squares. Each averages under
  // half a roundoff, and a row is never divided by less than half its expected
  // norm. A row of N errors strays from that average by 1 / sqrt(2N); this
  // allows nearly three times as much.
  return getLimits(problem.a.codes).roundoff *
         std::sqrt(countWeightRoundings(problem)) *
         (1 + 2 / std::sqrt(problem.n));
}

double qgemm::getErrorBeforeOutput(const Problem &problem) {
  if (isFp8(problem.a.codes))
    return getFp8SumError(problem);
  if (isInteger(problem.a.codes))
    return getIntegerSumError(problem);
  return getWideSumError(problem) + getDecodingError(problem);
}

double qgemm::getErrorBound(const Problem &problem) {
  constexpr double loosest = 8e-3;
  return std::min(loosest, getLimits(problem.output).roundoff +
                               getErrorBeforeOutput(problem));
}

ElementBound::ElementBound(const Problem &problem) {
  if (getBitWidth(problem.a.codes) == 8) {
    ofSum = getErrorBeforeOutput(problem);
    return;
  }
  ofSum = getWideSumError(problem);
  // One element has no average to rely on. A rounding's deviation is 0.43 of a
  // roundoff, so this is seven of them.
  ofTerms = 3 * getLimits(problem.a.codes).roundoff *
            std::sqrt(countWeightRoundings(problem));
}

double ElementBound::get(const Reference::Element &element) const {
  double terms = std::sqrt(element.energy);
  return ofSum * (std::abs(element.value) + terms + element.cancelled) +
         ofTerms * terms;
}
