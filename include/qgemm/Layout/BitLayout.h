//===- BitLayout.h - Where a stored matrix's elements lie -------*- C++ -*-===//
//
// Libraries store codes, zeros and scales in many orders, but in all of them an
// element's place is a part that comes from its row plus one from its column,
// and each part is a weighted sum of that index's digits. So an order is data,
// and one loop reads them all. Bits are counted little-endian.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_BITLAYOUT_H
#define QGEMM_LAYOUT_BITLAYOUT_H

#include <cstdint>
#include <span>
#include <vector>

namespace qgemm {

struct BitLayout {
  /// One digit of an index, and the bits that a step of it moves.
  struct Digit {
    int64_t stride;
    /// Unused for an axis's last digit, which takes the rest of the index.
    int64_t radix = 0;
  };

  /// The digits of a row or a column, least significant first.
  struct Axis {
    std::vector<Digit> digits;
    /// The stored index of index 0, where a matrix is part of a larger one.
    int64_t first = 0;

    int64_t locate(int64_t index) const;
    /// `locate` for every index below `extent`.
    std::vector<int64_t> tabulate(int64_t extent) const;
  };

  static BitLayout getRowMajor(int bits, int64_t rowStrideBits) {
    return {bits, {{{rowStrideBits}}}, {{{bits}}}};
  }
  /// The same bytes, as the transposed matrix.
  BitLayout transpose() const;

  /// The width of an element: up to 8, 16 or 32. Its bits are neighbours.
  int bits = 0;
  Axis rows;
  Axis columns;
  /// Where the first element lies.
  int64_t firstBit = 0;
  /// A signed element is stored with half its range added.
  bool offsetBinary = false;
  /// Each 32-bit word is stored less this, with borrows between its elements.
  uint32_t wordBias = 0;
};

/// Bytes that hold a matrix. They are not owned, and need no alignment.
struct StoredMatrix {
  std::span<const uint8_t> bytes;
  BitLayout layout;

  /// Whether every element of a matrix of that shape lies in `bytes`.
  bool holds(int64_t rows, int64_t columns) const;

  /// The element that is `bit` bits past the first, in two's complement if it
  /// is signed.
  uint32_t read(int64_t bit) const;

  /// Copies the matrix to rows that are `rowStride` bytes apart. A narrow
  /// element gets a byte to itself.
  void copyTo(std::span<uint8_t> target, int64_t rowStride, int64_t rows,
              int64_t columns) const;
};

} // namespace qgemm

#endif // QGEMM_LAYOUT_BITLAYOUT_H
