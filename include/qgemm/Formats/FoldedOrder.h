//===- FoldedOrder.h - MXFP4, packed for FP8 tensor cores -------*- C++ -*-===//
//
// An e2m1 code times a power of two is an e5m2 number, if that power is not too
// far from one. So packing takes a base out of each row's scales, as its outer
// scale, and decoding folds what is left into the codes. The tensor cores then
// meet no scale of the weight along K.
//
// If a row's scales are too far apart, the weight is "wide", and kernels apply
// all of its scales to partial sums instead. To say so it is stored negated,
// under negative outer scales.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FORMATS_FOLDEDORDER_H
#define QGEMM_FORMATS_FOLDEDORDER_H

#include <cstdint>
#include <string_view>

namespace qgemm {

/// Codes lie in `FragmentOrder{4, 8}`, except for their magnitudes. In each
/// 32-bit word, those of the four low nibbles come first and then those of the
/// high ones, so that each half of the word is the selectors of one `prmt`.
struct FoldedOrder {
  static constexpr std::string_view name = "folded8-v1";

  /// The e8m0 byte for a scale of one.
  static constexpr int unitScale = 127;
  /// 0.5 / 2^reach is e5m2's least normal number, and 6 * 2^reach is finite.
  static constexpr int reach = 13;

  static constexpr uint32_t magnitudeBits = 0x77777777;

  /// Where the magnitude of a word's `nibble` goes.
  static constexpr int locateMagnitude(int nibble) {
    return 16 * (nibble % 2) + 4 * (nibble / 2);
  }
};

} // namespace qgemm

#endif // QGEMM_FORMATS_FOLDEDORDER_H
