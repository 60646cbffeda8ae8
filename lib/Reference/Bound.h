//===- Bound.h - What a product's roundings explain -------------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_BOUND_H
#define QGEMM_REFERENCE_BOUND_H

#include "qgemm/Reference/Reference.h"

namespace qgemm {

/// The part of `getErrorBound` that comes before the output is rounded.
double getErrorBeforeOutput(const GemmSpec &gemm);

/// The same for one element, as a distance.
class ElementBound {
public:
  explicit ElementBound(const GemmSpec &gemm);

  double get(const Reference::Element &element) const;

private:
  double ofSum = 0;
  double ofTerms = 0;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_BOUND_H
