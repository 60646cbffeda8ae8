//===- Intervals.h - The values that a right kernel may hold ----*- C++ -*-===//

#ifndef QGEMM_REFERENCE_INTERVALS_H
#define QGEMM_REFERENCE_INTERVALS_H

#include "qgemm/Reference/Reference.h"

namespace qgemm {

/// For each of some values, the least and the greatest that it may be.
struct Intervals {
  explicit Intervals(size_t size) : low(size), high(size) {}

  size_t size() const { return low.size(); }
  bool isFinite() const;
  /// Rounding keeps order, so it takes ends to ends.
  void roundTo(ElementType type);

  std::vector<float> low;
  std::vector<float> high;
};

/// A row of A, which is all that a kernel with no product starts from.
Intervals readInput(const Reference &reference, int64_t row);

/// The product's `rows[index]`, rounded to the output type.
Intervals boundProduct(const Reference &reference, size_t index);

/// What the problem's gate, if it has one, makes of a row.
Intervals applyGate(const Problem &problem, Intervals row);

} // namespace qgemm

#endif // QGEMM_REFERENCE_INTERVALS_H
