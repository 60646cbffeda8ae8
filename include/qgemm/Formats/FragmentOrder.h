//===- FragmentOrder.h - Where a packed weight's codes lie ------*- C++ -*-===//
//
// The one description of the packed order. The repacker evaluates it, and the
// compiler takes its addresses and shifts from it.
//
// A weight is cut into row-major squares, the part of an MMA operand that one
// warp holds: 16 rows of 16 values of 16 bits, or of 32 values of 8 bits. The
// tensor cores take a square as four quadrants, one to a register. Codes at the
// same place in several quadrants share a unit as wide as a value, and the
// units form matrices of 8 lines as `ldmatrix` reads them. So one load hands
// each thread its codes, and a shift and a mask select a register. With 16-bit
// units, a transposing load does the same for the transposed weight.
//
// Along a row of squares, the codes of a unit are one stream of bits, which
// runs on from each matrix into the next. So any width packs without a gap. A
// brick is the fewest squares that fill whole matrices.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FORMATS_FRAGMENTORDER_H
#define QGEMM_FORMATS_FRAGMENTORDER_H

#include <numeric>
#include <string_view>

namespace qgemm {

struct FragmentOrder {
  /// The rows of a square and of a quadrant.
  static constexpr int side = 16;
  static constexpr int quadrantSide = 8;
  static constexpr int lineBytes = 16;
  static constexpr int matrixBytes = quadrantSide * lineBytes;
  /// The pairs of 4-bit codes that a register may hold.
  static constexpr int tableRows = 256;

  /// The width of a code: 2 to 8, or 16.
  int bits;
  /// The width of the value that it is decoded to: 8 or 16.
  int unitBits = 16;

  /// Stored with packed weights. Another order needs another name.
  constexpr std::string_view getName() const {
    return unitBits == 16 ? "fragment16-v1" : "fragment8-v1";
  }

  constexpr int countQuadrantColumns() const {
    return 8 * lineBytes / unitBits;
  }
  constexpr int countSquareColumns() const {
    return 2 * countQuadrantColumns();
  }
  /// What a square adds to each unit's stream.
  constexpr int getSquareBits() const { return 4 * bits; }
  constexpr int countBrickSquares() const {
    return unitBits / std::gcd(unitBits, getSquareBits());
  }
  constexpr int countBrickColumns() const {
    return countBrickSquares() * countSquareColumns();
  }
  constexpr int countBrickMatrices() const {
    return countBrickSquares() * getSquareBits() / unitBits;
  }
  constexpr int getBrickBytes() const {
    return countBrickMatrices() * matrixBytes;
  }
  /// The integer zeros of so many neighbouring rows share a byte.
  constexpr int countZerosInByte() const { return bits < 4 ? 8 / bits : 1; }
  /// Packed codes are stored, and copied, as 64-bit words.
  constexpr int countBrickWords() const { return getBrickBytes() / 8; }

  /// A quadrant's codes begin in this matrix, this far up each unit. What does
  /// not fit there is at the bottom of the next matrix's units.
  struct Field {
    int matrix;
    int shift;
  };

  /// Counted in quadrants, from the top left of a row of squares.
  constexpr Field locateQuadrant(int down, int across) const {
    int bit = (down + 2 * across) * bits;
    return {bit / unitBits, bit % unitBits};
  }

  /// The first bit of a code in its brick, which is little-endian.
  constexpr int getBitOffset(int row, int column) const {
    int run = countQuadrantColumns();
    Field field = locateQuadrant(row / quadrantSide, column / run);
    int line = field.matrix * matrixBytes + row % quadrantSide * lineBytes;
    return 8 * line + column % run * unitBits + field.shift;
  }
};

} // namespace qgemm

#endif // QGEMM_FORMATS_FRAGMENTORDER_H
