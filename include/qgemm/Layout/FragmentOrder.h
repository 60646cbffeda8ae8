//===- FragmentOrder.h - Where a packed weight's codes lie ------*- C++ -*-===//
//
// The one description of the packed order. The repacker evaluates it, and the
// compiler takes its addresses and shifts from it.
//
// A weight is cut into row-major squares of 16 x 16, the part of an MMA operand
// that one warp holds. The tensor cores take a square as four 8 x 8 quadrants,
// one to a register. Codes at the same place in several quadrants share a
// 16-bit unit, and the units form 8 x 8 matrices as `ldmatrix` reads them. So
// one load hands each thread its codes, a shift and a mask select a register,
// and a transposing load does the same for the transposed weight.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_FRAGMENTORDER_H
#define QGEMM_LAYOUT_FRAGMENTORDER_H

#include <string_view>

namespace qgemm {

struct FragmentOrder {
  /// Stored with packed weights. Another order needs another name.
  static constexpr std::string_view name = "fragment16-v1";

  static constexpr int side = 16;
  static constexpr int quadrantSide = 8;
  static constexpr int unitBits = 16;
  static constexpr int lineBytes = quadrantSide * unitBits / 8;
  static constexpr int matrixBytes = quadrantSide * lineBytes;

  /// The width of a code: 4, 8 or 16.
  int bits;

  constexpr int countMatrices() const { return 4 * bits / unitBits; }
  constexpr int getSquareBytes() const { return countMatrices() * matrixBytes; }
  /// Packed codes are stored, and copied, as 64-bit words.
  constexpr int countSquareWords() const { return getSquareBytes() / 8; }

  /// A quadrant's codes are in this matrix, this far up each unit.
  struct Field {
    int matrix;
    int shift;
  };

  constexpr Field locateQuadrant(int rowHalf, int columnHalf) const {
    int bit = (rowHalf + 2 * columnHalf) * bits;
    return {bit / unitBits, bit % unitBits};
  }

  /// The first bit of a code in its square, which is little-endian.
  constexpr int getBitOffset(int row, int column) const {
    Field field = locateQuadrant(row / quadrantSide, column / quadrantSide);
    int line = field.matrix * matrixBytes + row % quadrantSide * lineBytes;
    return 8 * line + column % quadrantSide * unitBits + field.shift;
  }
};

} // namespace qgemm

#endif // QGEMM_LAYOUT_FRAGMENTORDER_H
