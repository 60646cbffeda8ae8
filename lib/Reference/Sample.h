//===- Sample.h - The part of an output that is compared --------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_SAMPLE_H
#define QGEMM_REFERENCE_SAMPLE_H

#include "qgemm/Reference/Reference.h"

namespace qgemm {

/// The outputs that share a quantiser's scale, with no axis left whole; a
/// single one if there is no such scale.
struct OutputBlock {
  explicit OutputBlock(const Operands &operands);

  int64_t height = 1;
  int64_t width = 1;
};

/// The live rows that share scales with `row`: the first, and how many.
std::pair<int64_t, int64_t> findBand(const Reference &reference, int64_t row);

/// Sets the rows and the columns of `reference`.
void chooseSample(Reference &reference, int64_t budget);

} // namespace qgemm

#endif // QGEMM_REFERENCE_SAMPLE_H
