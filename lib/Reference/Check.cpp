//===- Check.cpp - Judging an output against the reference ----------------===//

#include "qgemm/Reference/Check.h"

#include "qgemm/Reference/Scalars.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Parallel.h"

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

static double getErrorBeforeOutput(const Problem &problem) {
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

namespace {
/// Sums of squares over the compared elements of a row.
struct RowSums {
  double difference = 0;
  double reference = 0;
  double energy = 0;
  double cancelled = 0;
  int64_t count = 0;

  void add(const RowSums &other) {
    difference += other.difference;
    reference += other.reference;
    energy += other.energy;
    cancelled += other.cancelled;
    count += other.count;
  }

  double getError() const {
    if (difference == 0)
      return 0;
    // Without cancellation a row's norm is close to the root of its energy, so
    // half of that is a floor that it never meets. A row of very few elements
    // has no average to rely on, and gets up to the whole.
    double floor = std::sqrt(energy) * (0.5 + 0.5 / static_cast<double>(count));
    return std::sqrt(difference) /
           (std::max(std::sqrt(reference), floor) + std::sqrt(cancelled));
  }
};
} // namespace

/// How far `found` is from `expected`, less what the type's range forces.
static double getDistance(double found, double expected,
                          const NumericLimits &limits) {
  if (std::isinf(found)) {
    // It stands for every value past the largest.
    double towardInfinity = found > 0 ? expected : -expected;
    return std::max(0.0, limits.largest - towardInfinity);
  }
  // Rounding to a subnormal costs half a step, however small the value.
  double distance = std::abs(found - expected);
  return distance <= limits.smallest / 2 ? 0 : distance;
}

static RowSums compareRow(const Reference &reference, size_t index,
                          const Matrix &output, const NumericLimits &limits) {
  // Terms that cancel do so before the output is rounded, so they count only
  // with the share of the bound that comes before that.
  double share = getErrorBeforeOutput(reference.problem) /
                 getErrorBound(reference.problem);
  RowSums sums;
  for (auto [element, column] :
       zip_equal(reference.getRow(index), reference.columns)) {
    double found = output.get(reference.rows[index], column);
    // NaNs are counted apart.
    if (std::isnan(found))
      continue;
    double distance = getDistance(found, element.value, limits);
    double cancelled = share * element.cancelled;
    sums.add({distance * distance, element.value * element.value,
              element.energy, cancelled * cancelled, 1});
  }
  return sums;
}

Check Check::compare(const Reference &reference, const Matrix &output,
                     Scope scope) {
  const PackedLayout &layout = output.getLayout();
  assert(layout.rows == reference.m && layout.columns == reference.problem.n);
  Check check;
  check.bound = getErrorBound(reference.problem);
  check.sampled = reference.isSampled();
  check.rows = std::ssize(reference.rows);
  check.columns = std::ssize(reference.columns);

  std::vector<int64_t> nans(layout.rows);
  parallelFor(0, layout.rows, [&](int64_t row) {
    if (scope == Scope::AllRows || binary_search(reference.rows, row))
      nans[row] = countNaNs(layout.type, output.getRow(row));
  });
  for (int64_t row = 0; row < layout.rows; ++row) {
    if (check.nanCount == 0 && nans[row] != 0)
      check.firstNanRow = row;
    check.nanCount += nans[row];
  }

  NumericLimits limits = getLimits(layout.type);
  std::vector<RowSums> rows(reference.rows.size());
  parallelFor(0, rows.size(), [&](size_t index) {
    rows[index] = compareRow(reference, index, output, limits);
  });
  RowSums total;
  for (auto [sums, row] : zip_equal(rows, reference.rows)) {
    total.add(sums);
    // Written so that a NaN, from a NaN operand, is the worst and stays so.
    double error = sums.getError();
    if (!std::isnan(check.worstRowError) && !(error <= check.worstRowError)) {
      check.worstRowError = error;
      check.worstRow = row;
    }
  }
  check.error = total.getError();
  return check;
}

std::string Check::describe() const {
  if (nanCount != 0)
    return formatv(
        "FAILED: {0} elements are unwritten or NaN, first in row {1}", nanCount,
        firstNanRow);
  if (rows == 0)
    return "passed: the output is empty";
  std::string text = formatv(
      "{0}: error {1:e2}, worst row {2:e2} (row {3}), bound {4:e2}",
      passed() ? "passed" : "FAILED", error, worstRowError, worstRow, bound);
  if (sampled)
    text += formatv(", on a sample of {0} rows by {1} columns", rows, columns);
  return text;
}
