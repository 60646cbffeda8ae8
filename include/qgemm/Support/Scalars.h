//===- Scalars.h - Element types on the host --------------------*- C++ -*-===//

#ifndef QGEMM_SUPPORT_SCALARS_H
#define QGEMM_SUPPORT_SCALARS_H

#include "qgemm/Base/ElementType.h"

#include "llvm/ADT/ArrayRef.h"

#include <cstdint>

namespace qgemm {

/// A byte that, repeated, is a NaN in every type of output.
inline constexpr uint8_t poisonByte = 0xFF;

struct NumericLimits {
  double lowest;
  double largest;
  /// The least value above zero.
  double smallest;
  /// The most that rounding to nearest changes a normal value, as a fraction.
  double roundoff;
};

NumericLimits getLimits(ElementType type);

/// Reads as many elements as `values` holds. Exact.
void decode(ElementType type, const uint8_t *bytes,
            llvm::MutableArrayRef<double> values);

/// Rounds to nearest, ties to even. Finite values only; those out of range
/// saturate. E8M0 has no zero, and takes the least value instead.
void encode(ElementType type, llvm::ArrayRef<float> values, uint8_t *bytes);

/// Rounds in place, as `encode` does, except that F16 and BF16 overflow to
/// infinity and a NaN stays one.
void roundTo(ElementType type, llvm::MutableArrayRef<float> values);

/// The exponent field of the least power of two that is at least as large as
/// `value`, kept within that of the normal floats.
uint8_t getExponentAbove(float value);

/// `type` is a float of at least 8 bits, with a sign.
int64_t countNaNs(ElementType type, llvm::ArrayRef<uint8_t> bytes);

} // namespace qgemm

#endif // QGEMM_SUPPORT_SCALARS_H
