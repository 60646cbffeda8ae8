//===- PackedTiles.cpp - Codes to and from FragmentOrder ------------------===//

#include "PackedTiles.h"

#include "Bands.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <type_traits>

using namespace qgemm;

static constexpr int side = FragmentOrder::side;

/// Squares are packed a patch at a time, so that what is read stays in cache
/// whichever way the source runs.
static constexpr int64_t patchColumns = 256;

namespace {
template <FragmentOrder Order>
class Packer {
public:
  Packer(const SquareGrid &grid, const StoredMatrix &codes)
      : grid(grid), codes(codes),
        rowBits(codes.layout.rows.tabulate(grid.rows)) {
    for (int32_t column : grid.columns)
      columnBits.push_back(codes.layout.firstBit +
                           codes.layout.columns.locate(std::max(column, 0)));
  }

  void pack(std::span<uint8_t> packed) const;

private:
  static constexpr int width = Order.countSquareColumns();
  /// A code in the low bits of each byte.
  using Square = std::array<std::array<uint8_t, width>, side>;

  Square readSquare(int64_t top, int64_t left) const;
  static void writeSquare(const Square &square, uint8_t *target);

  const SquareGrid &grid;
  const StoredMatrix &codes;
  std::vector<int64_t> rowBits;
  /// By packed column.
  std::vector<int64_t> columnBits;
  bool hasGaps = std::ranges::count(grid.columns, gap) > 0;
};
} // namespace

template <FragmentOrder Order>
auto Packer<Order>::readSquare(int64_t top, int64_t left) const -> Square {
  int64_t height = std::min<int64_t>(side, grid.rows - top);
  int64_t end = std::min<int64_t>(width, std::ssize(columnBits) - left);
  const uint8_t *bytes = codes.bytes.data();
  int flip = codes.layout.offsetBinary ? 1 << (Order.bits - 1) : 0;

  Square square{};
  for (int64_t row = 0; row < height; ++row) {
    int64_t rowBit = rowBits[top + row];
    for (int64_t column = 0; column < end; ++column) {
      auto bit = static_cast<uint64_t>(rowBit + columnBits[left + column]);
      square[row][column] = bytes[bit / 8] >> bit % 8 ^ flip;
    }
  }
  for (int64_t column = 0; hasGaps && column < end; ++column)
    if (grid.columns[left + column] == gap)
      for (auto &row : square)
        row[column] = 0;
  return square;
}

/// With the order known here, each step of the loops is one vector operation.
template <FragmentOrder Order>
void Packer<Order>::writeSquare(const Square &square, uint8_t *target) {
  constexpr int run = Order.countQuadrantColumns();
  constexpr int unitBits = Order.unitBits;
  constexpr int mask = (1 << Order.bits) - 1;
  static_assert(Order.getBitOffset(0, run - 1) == (run - 1) * unitBits,
                "a quadrant's row must lie in consecutive units");
  using Unit = std::conditional_t<unitBits == 8, uint8_t, uint16_t>;
  std::array<Unit, Order.getSquareBytes() / sizeof(Unit)> units{};
#pragma GCC unroll 16
  for (int row = 0; row < side; ++row) {
#pragma GCC unroll 2
    for (int first = 0; first < width; first += run) {
      int bit = Order.getBitOffset(row, first);
      for (int step = 0; step < run; ++step)
        units[bit / unitBits + step] |= (square[row][first + step] & mask)
                                        << bit % unitBits;
    }
  }
  std::memcpy(target, units.data(), sizeof(units));
}

template <FragmentOrder Order>
void Packer<Order>::pack(std::span<uint8_t> packed) const {
  int64_t columns = std::ssize(columnBits);
  forEachBand(grid.rows, columns, [&](int64_t top, int64_t bottom) {
    for (int64_t left = 0; left < columns; left += patchColumns) {
      int64_t right = std::min(left + patchColumns, columns);
      for (int64_t row = top; row < bottom; row += side)
        for (int64_t column = left; column < right; column += width)
          writeSquare(readSquare(row, column),
                      &packed[row / side * grid.stride +
                              column / width * Order.getSquareBytes()]);
    }
  });
}

void qgemm::packSquares(const SquareGrid &grid, const StoredMatrix &codes,
                        std::span<uint8_t> packed) {
  assert(grid.order.bits < grid.order.unitBits && codes.layout.wordBias == 0);
  if (grid.order.unitBits == 8)
    Packer<FragmentOrder{4, 8}>(grid, codes).pack(packed);
  else if (grid.order.bits == 4)
    Packer<FragmentOrder{4, 16}>(grid, codes).pack(packed);
  else
    Packer<FragmentOrder{8, 16}>(grid, codes).pack(packed);
}

void qgemm::unpackSquares(const SquareGrid &grid,
                          std::span<const uint8_t> packed,
                          std::span<uint8_t> codes, int64_t rowStride) {
  FragmentOrder order = grid.order;
  int width = order.countSquareColumns();
  // By stored column, for each row of a square: bits past its row of squares.
  std::vector<int64_t> bits(grid.columns.size() -
                            std::ranges::count(grid.columns, gap));
  for (int first = 0; first < side; ++first) {
    int position = 0;
    for (int32_t column : grid.columns) {
      if (column != gap)
        bits[column] =
            int64_t{8} * order.getSquareBytes() * (position / width) +
            order.getBitOffset(first, position % width);
      ++position;
    }
    for (int64_t row = first; row < grid.rows; row += side) {
      const uint8_t *squares = &packed[row / side * grid.stride];
      uint8_t *next = &codes[row * rowStride];
      for (uint64_t bit : bits)
        *next++ = squares[bit / 8] >> bit % 8 & ((1 << order.bits) - 1);
    }
  }
}
