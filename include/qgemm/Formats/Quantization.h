//===- Quantization.h - How values become codes and scales ------*- C++ -*-===//
//
// With `top` the largest code, and each step one FP32 operation:
//
//   m = min(max(a block's largest magnitude, floor), ceiling);  scale = m / top
//
// and a code is the value times what the recipe says, rounded and saturated.
// With a global scale g, as in NVFP4, there is no floor, and instead:
//
//   scale = round(g * (m * (1 / top)));  value * (1 / (scale * (1 / g)))
//
// or 0 if that scale is 0. A block that is not finite gets NaN as its scale.
//
// With a zero point, a row reaches `below` under zero and `above` over it:
//
//   scale = max(below + above, floor) / 255;  zero = round(below / scale) - 128
//
// and the zero is added to each scaled value before that is rounded.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FORMATS_QUANTIZATION_H
#define QGEMM_FORMATS_QUANTIZATION_H

#include "qgemm/Formats/Signature.h"

#include <limits>
#include <optional>

namespace qgemm {

/// These differ in the last bit, which is enough to move a code at a tie.
enum class Recipe : uint8_t {
  /// value * (1 / scale)
  InverseScale,
  /// value * ((1 / m) * top)
  InverseAmax,
  /// value * (top / m)
  Ratio,
  /// value / scale
  Divide,
};

struct Quantization {
  /// E4M3, E5M2, S8, or E2M1 with two to a byte and the even column lowest.
  ElementType codes = ElementType::E4M3;
  /// The scales that are worked out. They are rounded to their type only when
  /// stored, unless there is a global scale.
  std::optional<Scale> scale = std::nullopt;
  /// One F32 is given, for each expert if rows are masked. Beside an E4M3
  /// `scale` it is the global scale. Otherwise it is every value's scale, and
  /// any `scale` repeats it for each row that is finite.
  bool hasGivenScale = false;
  /// Also writes the sum of each row's values, taken in FP32.
  std::optional<ElementType> sums = std::nullopt;
  Recipe recipe = Recipe::InverseScale;
  ScaleLayout layout = ScaleLayout::Plain;
  /// Rounds each scale up to a power of two before it is used.
  bool powerOfTwo = false;
  /// Integer codes round ties away from zero, and not to even.
  bool tiesAway = false;
  float floor = 1e-10F;
  /// `sums` are of the codes times their scale, and not of the values.
  bool sumsCodes = false;
  float ceiling = std::numeric_limits<float>::infinity();
  /// Also writes an `I32` zero point for each row. A given scale is followed by
  /// a given zero.
  bool hasZero = false;
  /// A scale is given for each row, and the largest serves them all. `scale`
  /// repeats it. A `Problem` works out the rows' scales itself.
  bool takesLargest = false;

  bool hasGlobalScale() const {
    return hasGivenScale && scale && scale->type == ElementType::E4M3;
  }
  bool isStatic() const { return hasGivenScale && !hasGlobalScale(); }
  /// Integer codes have no NaN, so a scale for each row must carry it.
  void makeStatic() {
    hasGivenScale = true;
    scale = std::nullopt;
    if (isInteger(codes))
      scale = Scale{ElementType::F32, {.rows = {1}, .columns = {}}};
  }
  /// One scale for the whole matrix, from its own largest magnitude.
  void makePerTensor() {
    hasGivenScale = takesLargest = true;
    scale = Scale{ElementType::F32, {.rows = {1}, .columns = {}}};
  }
  bool hasCeiling() const { return ceiling != Quantization().ceiling; }
  /// The steps that a block's largest magnitude, or its range, is cut into.
  float countSteps() const { return hasZero ? 255 : getLargestCode(); }
  float getLargestCode() const {
    switch (codes) {
    case ElementType::E4M3:
      return 448;
    case ElementType::E5M2:
      return 57344;
    case ElementType::E2M1:
      return 6;
    default:
      return 127;
    }
  }

  /// The buffer of `GivenScale` or of an output, for rows of so many values.
  Buffer describe(Operand role, int64_t columns) const;

  bool operator==(const Quantization &) const = default;
};

} // namespace qgemm

#endif // QGEMM_FORMATS_QUANTIZATION_H
