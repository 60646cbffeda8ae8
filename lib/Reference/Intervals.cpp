//===- Intervals.cpp - The values that a right kernel may hold ------------===//

#include "Intervals.h"

#include "Bound.h"
#include "qgemm/Reference/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

bool Intervals::isFinite() const {
  auto isFinite = [](float value) { return std::isfinite(value); };
  return all_of(low, isFinite) && all_of(high, isFinite);
}

void Intervals::roundTo(ElementType type) {
  qgemm::roundTo(type, low);
  qgemm::roundTo(type, high);
}

Intervals qgemm::readInput(const Reference &reference, int64_t row) {
  std::vector<double> values(reference.operands.problem.n);
  reference.operands[Operand::A].read(row, 0, values);
  Intervals result(values.size());
  llvm::copy(values, result.low.begin());
  result.high = result.low;
  return result;
}

Intervals qgemm::boundProduct(const Reference &reference, size_t index) {
  const Problem &problem = reference.operands.problem;
  ElementBound bound(problem);
  Intervals result(reference.columns.size());
  for (auto [element, low, high] :
       zip_equal(reference.getRow(index), result.low, result.high)) {
    double distance = bound.get(element);
    low = static_cast<float>(element.value - distance);
    high = static_cast<float>(element.value + distance);
  }
  result.roundTo(problem.output);
  return result;
}

static double silu(double gate) { return gate / (1 + std::exp(-gate)); }

/// What FP32 may make of silu(g) for a g from `low` to `high`.
static std::pair<float, float> boundSilu(double low, double high) {
  double least = silu(low);
  double greatest = low == high ? least : silu(high);
  if (greatest < least)
    std::swap(least, greatest);
  constexpr double turningPoint = -1.278464542761074;
  if (low < turningPoint && turningPoint < high)
    least = silu(turningPoint);
  // Below this, 1 / (1 + exp(-g)) is not a normal float, and may be flushed.
  constexpr double flushed = -87;
  if (low < flushed)
    greatest = std::max(greatest, -0.0);
  // Eight roundoffs cover the exponential, the sum, the reciprocal and the
  // product. The exponential also magnifies the two of its argument by |g|.
  double error = 0x1p-21 + 0x1p-23 * std::clamp(-low, 0.0, 128.0);
  return {least - error * std::abs(least),
          greatest + error * std::abs(greatest)};
}

Intervals qgemm::applyGate(const Problem &problem, Intervals row) {
  if (problem.gate == Gate::None)
    return row;
  size_t half = row.size() / 2;
  Intervals result(half);
  for (size_t index = 0; index < half; ++index)
    std::tie(result.low[index], result.high[index]) =
        boundSilu(row.low[index], row.high[index]);
  if (problem.gate == Gate::RoundedSilu)
    result.roundTo(problem.output);
  for (size_t index = 0; index < half; ++index) {
    float &low = result.low[index];
    float &high = result.high[index];
    float upLow = row.low[half + index];
    float upHigh = row.high[half + index];
    std::tie(low, high) =
        std::minmax({low * upLow, low * upHigh, high * upLow, high * upHigh});
  }
  result.roundTo(problem.output);
  return result;
}
