//===- Quantized.h - A quantiser's formulas and its outputs -----*- C++ -*-===//

#ifndef QGEMM_REFERENCE_QUANTIZED_H
#define QGEMM_REFERENCE_QUANTIZED_H

#include "qgemm/Reference/Operands.h"

namespace qgemm {

/// How one block is quantised, by the formulas of Quantization.h.
struct BlockScale {
  /// `amax` is the block's largest magnitude, or with a zero point its range.
  /// `given` is the given scale, if there is one.
  BlockScale(const Quantization &how, float amax, float given);

  /// The value that is rounded to a code.
  float apply(float value) const {
    return divides ? value / factor : value * factor;
  }

  /// As it is stored.
  float scale;
  float factor;
  bool divides = false;
};

/// Rounds in place to the values of codes.
void roundToCodes(const Quantization &how, llvm::MutableArrayRef<float> values);

/// The values in a row of `Out`, whether they are codes or not.
std::vector<double> readOutputRow(const Matrix &out, int64_t row);

/// The bytes of `OutScale` that hold a scale. `row` is one of M, numbered
/// through the planes, and `block` counts along it.
llvm::MutableArrayRef<uint8_t> locateScale(const Quantization &how,
                                           const Matrix &scales, int64_t m,
                                           int64_t row, int64_t block);

} // namespace qgemm

#endif // QGEMM_REFERENCE_QUANTIZED_H
