//===- Squares.cpp - Codes to and from FragmentOrder ----------------------===//

#include "Squares.h"

#include "qgemm/Layout/FragmentOrder.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cstring>
#include <thread>

using namespace qgemm;

static constexpr int side = FragmentOrder::side;

/// Squares are packed a patch at a time, so that what is read stays in cache
/// whichever way the source runs.
static constexpr int64_t patchSide = 256;

/// A code in the low bits of each byte.
using Square = std::array<std::array<uint8_t, side>, side>;

/// With the order known here, each step of the loops is one vector operation.
template <int Bits>
static void writeSquare(const Square &square, uint8_t *target) {
  constexpr FragmentOrder order{Bits};
  constexpr int run = FragmentOrder::quadrantSide;
  constexpr int unitBits = order.unitBits;
  static_assert(order.getBitOffset(0, run - 1) == (run - 1) * unitBits,
                "a quadrant's row must lie in consecutive units");
  std::array<uint16_t, side * side * Bits / unitBits> units{};
#pragma GCC unroll 16
  for (int row = 0; row < side; ++row) {
#pragma GCC unroll 2
    for (int first = 0; first < side; first += run) {
      int bit = order.getBitOffset(row, first);
      for (int step = 0; step < run; ++step)
        units[bit / unitBits + step] |=
            (square[row][first + step] & ((1 << Bits) - 1)) << bit % unitBits;
    }
  }
  std::memcpy(target, units.data(), sizeof(units));
}

namespace {
class Packer {
public:
  Packer(const SquareGrid &grid, const StoredMatrix &codes)
      : grid(grid), codes(codes),
        rowBits(codes.layout.rows.tabulate(grid.rows)),
        columnBits(grid.padding) {
    for (int32_t column : grid.columns)
      columnBits.push_back(codes.layout.firstBit +
                           codes.layout.columns.locate(column));
  }

  /// Packs the `patchSide` rows from `top` on.
  void packBand(int64_t top, std::span<uint8_t> packed) const;

private:
  Square readSquare(int64_t top, int64_t left) const;

  const SquareGrid &grid;
  const StoredMatrix &codes;
  std::vector<int64_t> rowBits;
  /// By packed column.
  std::vector<int64_t> columnBits;
};
} // namespace

Square Packer::readSquare(int64_t top, int64_t left) const {
  int64_t height = std::min<int64_t>(side, grid.rows - top);
  int64_t first = std::max<int64_t>(0, grid.padding - left);
  int64_t end = std::min<int64_t>(side, std::ssize(columnBits) - left);
  const uint8_t *bytes = codes.bytes.data();
  int flip = codes.layout.offsetBinary ? 1 << (grid.bits - 1) : 0;

  Square square{};
  for (int64_t row = 0; row < height; ++row) {
    int64_t rowBit = rowBits[top + row];
    for (int64_t column = first; column < end; ++column) {
      auto bit = static_cast<uint64_t>(rowBit + columnBits[left + column]);
      square[row][column] = bytes[bit / 8] >> bit % 8 ^ flip;
    }
  }
  return square;
}

void Packer::packBand(int64_t top, std::span<uint8_t> packed) const {
  auto *write = grid.bits == 4 ? writeSquare<4> : writeSquare<8>;
  int squareBytes = FragmentOrder{grid.bits}.getSquareBytes();
  int64_t bottom = std::min(top + patchSide, grid.rows);
  for (int64_t left = 0; left < std::ssize(columnBits); left += patchSide) {
    int64_t right = std::min(left + patchSide, std::ssize(columnBits));
    for (int64_t row = top; row < bottom; row += side)
      for (int64_t column = left; column < right; column += side)
        write(readSquare(row, column),
              &packed[row / side * grid.stride + column / side * squareBytes]);
  }
}

void qgemm::packSquares(const SquareGrid &grid, const StoredMatrix &codes,
                        std::span<uint8_t> packed) {
  assert((grid.bits == 4 || grid.bits == 8) && codes.layout.wordBias == 0);
  Packer packer(grid, codes);
  std::atomic<int64_t> nextBand = 0;
  auto work = [&] {
    for (int64_t top = 0; (top = patchSide * nextBand++) < grid.rows;)
      packer.packBand(top, packed);
  };

  constexpr size_t leastBytesPerThread = size_t{1} << 20;
  size_t threads = std::min<size_t>(std::thread::hardware_concurrency(),
                                    packed.size() / leastBytesPerThread);
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads)
    others.emplace_back(work);
  work();
}

void qgemm::unpackSquares(const SquareGrid &grid,
                          std::span<const uint8_t> packed,
                          std::span<uint8_t> codes, int64_t rowStride) {
  FragmentOrder order{grid.bits};
  for (int64_t row = 0; row < grid.rows; ++row) {
    std::array<int, side> bits{};
    for (int column = 0; column < side; ++column)
      bits[column] = order.getBitOffset(static_cast<int>(row % side), column);
    int64_t position = grid.padding;
    for (int32_t column : grid.columns) {
      int64_t square =
          row / side * grid.stride + position / side * order.getSquareBytes();
      int bit = bits[position++ % side];
      codes[row * rowStride + column] =
          packed[square + bit / 8] >> bit % 8 & ((1 << grid.bits) - 1);
    }
  }
}
