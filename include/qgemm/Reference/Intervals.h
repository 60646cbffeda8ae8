//===- Intervals.h - The values that rounding allows ------------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_INTERVALS_H
#define QGEMM_REFERENCE_INTERVALS_H

#include "qgemm/Base/ElementType.h"

#include <vector>

namespace qgemm {

/// For each of some values, the least and the greatest that it may be. Where
/// those are NaN, it may be anything.
struct Intervals {
  explicit Intervals(size_t size = 0) : low(size), high(size) {}
  size_t size() const { return low.size(); }
  bool isFinite() const;
  /// Rounding keeps order, so it takes ends to ends.
  void roundTo(ElementType type);
  /// What an FP32 sum of them may be, in any order.
  std::pair<double, double> boundSum() const;

  std::vector<float> low;
  std::vector<float> high;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_INTERVALS_H
