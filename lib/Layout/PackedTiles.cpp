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

/// Bricks are packed a patch at a time, so that what is read stays in cache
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
  static constexpr int width = Order.countBrickColumns();
  /// A code in the low bits of each byte.
  using Brick = std::array<std::array<uint8_t, width>, side>;

  Brick readBrick(int64_t top, int64_t left) const;
  static void writeBrick(const Brick &brick, uint8_t *target);

  const SquareGrid &grid;
  const StoredMatrix &codes;
  std::vector<int64_t> rowBits;
  /// By packed column.
  std::vector<int64_t> columnBits;
  bool hasGaps = std::ranges::count(grid.columns, gap) > 0;
};
} // namespace

template <FragmentOrder Order>
auto Packer<Order>::readBrick(int64_t top, int64_t left) const -> Brick {
  int64_t height = std::min<int64_t>(side, grid.rows - top);
  int64_t end = std::min<int64_t>(width, std::ssize(columnBits) - left);
  const uint8_t *bytes = codes.bytes.data();
  int flip = codes.layout.offsetBinary ? 1 << (Order.bits - 1) : 0;

  Brick brick{};
  for (int64_t row = 0; row < height; ++row) {
    int64_t rowBit = rowBits[top + row];
    for (int64_t column = 0; column < end; ++column) {
      auto bit = static_cast<uint64_t>(rowBit + columnBits[left + column]);
      int code = bytes[bit / 8] >> bit % 8;
      if (8 % Order.bits != 0 && bit % 8 + Order.bits > 8)
        code |= bytes[bit / 8 + 1] << (8 - bit % 8);
      brick[row][column] = code ^ flip;
    }
  }
  for (int64_t column = 0; hasGaps && column < end; ++column)
    if (grid.columns[left + column] == gap)
      for (auto &row : brick)
        row[column] = 0;
  return brick;
}

/// With the order known here, each step of the loops is one vector operation.
template <FragmentOrder Order>
void Packer<Order>::writeBrick(const Brick &brick, uint8_t *target) {
  constexpr int run = Order.countQuadrantColumns();
  constexpr int unitBits = Order.unitBits;
  constexpr int mask = (1 << Order.bits) - 1;
  static_assert(Order.getBitOffset(0, run - 1) == (run - 1) * unitBits,
                "a quadrant's row must lie in consecutive units");
  using Unit = std::conditional_t<unitBits == 8, uint8_t, uint16_t>;
  std::array<Unit, Order.getBrickBytes() / sizeof(Unit)> units{};
#pragma GCC unroll 16
  for (int row = 0; row < side; ++row) {
#pragma GCC unroll 8
    for (int first = 0; first < width; first += run) {
      int bit = Order.getBitOffset(row, first);
      int unit = bit / unitBits;
      int shift = bit % unitBits;
      for (int step = 0; step < run; ++step) {
        int code = brick[row][first + step] & mask;
        units[unit + step] |= code << shift;
        if (shift + Order.bits > unitBits)
          units[unit + step + FragmentOrder::matrixBytes / sizeof(Unit)] |=
              code >> (unitBits - shift);
      }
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
          writeBrick(readBrick(row, column),
                     &packed[row / side * grid.stride +
                             column / width * Order.getBrickBytes()]);
    }
  });
}

template <FragmentOrder Order>
static void packIn(const SquareGrid &grid, const StoredMatrix &codes,
                   std::span<uint8_t> packed) {
  Packer<Order>(grid, codes).pack(packed);
}

void qgemm::packSquares(const SquareGrid &grid, const StoredMatrix &codes,
                        std::span<uint8_t> packed) {
  assert(grid.order.bits < grid.order.unitBits && codes.layout.wordBias == 0);
  static constexpr std::array byWidth{
      packIn<FragmentOrder{2}>, packIn<FragmentOrder{3}>,
      packIn<FragmentOrder{4}>, packIn<FragmentOrder{5}>,
      packIn<FragmentOrder{6}>, packIn<FragmentOrder{7}>,
      packIn<FragmentOrder{8}>};
  auto *pack = grid.order.unitBits == 8 ? packIn<FragmentOrder{4, 8}>
                                        : byWidth[grid.order.bits - 2];
  pack(grid, codes, packed);
}

static uint8_t readCode(FragmentOrder order, const uint8_t *bricks,
                        uint64_t bit) {
  int code = bricks[bit / 8] >> bit % 8;
  if (bit % 8 + order.bits > 8) {
    // After a unit's last byte comes its first in the next matrix.
    bool endsUnit = bit % order.unitBits >= 8;
    code |= bricks[bit / 8 + (endsUnit ? FragmentOrder::matrixBytes - 1 : 1)]
            << (8 - bit % 8);
  }
  return code & ((1 << order.bits) - 1);
}

void qgemm::unpackSquares(const SquareGrid &grid,
                          std::span<const uint8_t> packed,
                          std::span<uint8_t> codes, int64_t rowStride) {
  FragmentOrder order = grid.order;
  int width = order.countBrickColumns();
  // By stored column, for each row of a square: bits past its row of squares.
  std::vector<int64_t> bits(grid.columns.size() -
                            std::ranges::count(grid.columns, gap));
  for (int first = 0; first < side; ++first) {
    int position = 0;
    for (int32_t column : grid.columns) {
      if (column != gap)
        bits[column] = int64_t{8} * order.getBrickBytes() * (position / width) +
                       order.getBitOffset(first, position % width);
      ++position;
    }
    for (int64_t row = first; row < grid.rows; row += side) {
      const uint8_t *squares = &packed[row / side * grid.stride];
      uint8_t *next = &codes[row * rowStride];
      for (uint64_t bit : bits)
        *next++ = readCode(order, squares, bit);
    }
  }
}
