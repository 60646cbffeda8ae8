//===- Intervals.cpp - The values that rounding allows --------------------===//

#include "qgemm/Reference/Intervals.h"

#include "qgemm/Support/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

bool Intervals::isFinite() const {
  auto isFinite = [](float value) { return std::isfinite(value); };
  return all_of(low, isFinite) && all_of(high, isFinite);
}

void Intervals::roundTo(ElementType type) {
  if (type == ElementType::F32)
    return;
  qgemm::roundTo(type, low);
  qgemm::roundTo(type, high);
}

std::pair<double, double> Intervals::boundSum() const {
  double least = 0;
  double greatest = 0;
  double magnitudes = 0;
  for (auto [below, above] : zip_equal(low, high)) {
    least += below;
    greatest += above;
    magnitudes += std::max(-below, above);
  }
  // Each addition is off by at most a roundoff of `magnitudes`, and such errors
  // wander.
  double error = 0x1p-24 * std::sqrt(size()) * magnitudes;
  return {least - error, greatest + error};
}
