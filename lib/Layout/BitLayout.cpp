//===- BitLayout.cpp - Where a stored matrix's elements lie ---------------===//

#include "qgemm/Layout/BitLayout.h"

#include "Bands.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstring>
#include <utility>

using namespace qgemm;

static_assert(std::endian::native == std::endian::little);

static constexpr int wordBits = 32;

int64_t BitLayout::Axis::locate(int64_t index) const {
  int64_t bit = 0;
  index += first;
  for (const Digit &digit : std::span(digits).first(digits.size() - 1)) {
    bit += index % digit.radix * digit.stride;
    index /= digit.radix;
  }
  return bit + index * digits.back().stride;
}

std::vector<int64_t> BitLayout::Axis::tabulate(int64_t extent) const {
  std::vector<int64_t> table(extent);
  for (int64_t index = 0; index < extent; ++index)
    table[index] = locate(index);
  return table;
}

BitLayout BitLayout::transpose() const {
  BitLayout result = *this;
  std::swap(result.rows, result.columns);
  return result;
}

bool StoredMatrix::holds(int64_t rows, int64_t columns) const {
  auto [top, bottom] = std::ranges::minmax(layout.rows.tabulate(rows));
  auto [left, right] = std::ranges::minmax(layout.columns.tabulate(columns));
  int64_t last = layout.firstBit + bottom + right;
  int64_t end = layout.wordBias != 0 ? (last / wordBits + 1) * wordBits
                                     : last + layout.bits;
  return layout.firstBit + top + left >= 0 && end <= 8 * std::ssize(bytes);
}

uint32_t StoredMatrix::read(int64_t bit) const {
  bit += layout.firstBit;
  auto first = static_cast<size_t>(bit / wordBits) * sizeof(uint32_t);
  // An element may run on into the next word.
  uint64_t word = 0;
  if (first + sizeof(word) <= bytes.size())
    std::memcpy(&word, &bytes[first], sizeof(word));
  else
    std::memcpy(&word, &bytes[first], bytes.size() - first);
  uint32_t element = (word + layout.wordBias) >> bit % wordBits &
                     ~uint32_t{0} >> (wordBits - layout.bits);
  return layout.offsetBinary ? element ^ 1U << (layout.bits - 1) : element;
}

/// A row of elements that each keep to one byte, as nearly all codes do.
static void copyFromBytes(const StoredMatrix &matrix, int64_t rowBit,
                          std::span<const int64_t> columnBits, uint8_t *next) {
  const BitLayout &layout = matrix.layout;
  const uint8_t *bytes = matrix.bytes.data();
  int mask = (1 << layout.bits) - 1;
  int flip = layout.offsetBinary ? 1 << (layout.bits - 1) : 0;
  rowBit += layout.firstBit;
  for (int64_t columnBit : columnBits) {
    auto bit = static_cast<uint64_t>(rowBit + columnBit);
    *next++ = (bytes[bit / 8] >> bit % 8 & mask) ^ flip;
  }
}

void StoredMatrix::copyTo(std::span<uint8_t> target, int64_t rowStride,
                          int64_t rows, int64_t columns) const {
  int64_t width = (layout.bits + 7) / 8;
  assert((rows - 1) * rowStride + columns * width <= std::ssize(target));
  std::vector<int64_t> columnBits = layout.columns.tabulate(columns);
  bool hasPlainRows = layout.columns.digits.size() == 1 &&
                      layout.columns.digits[0].stride == layout.bits &&
                      layout.bits >= 8 && !layout.offsetBinary &&
                      layout.wordBias == 0;
  auto copyRow = [&](int64_t rowBit, uint8_t *next) {
    if (hasPlainRows) {
      std::memcpy(next, &bytes[(layout.firstBit + rowBit + columnBits[0]) / 8],
                  columns * width);
      return;
    }
    if (8 % layout.bits == 0 && layout.wordBias == 0)
      return copyFromBytes(*this, rowBit, columnBits, next);
    for (int64_t columnBit : columnBits) {
      uint32_t element = read(rowBit + columnBit);
      for (int64_t byte = 0; byte < width; ++byte, element >>= 8)
        *next++ = static_cast<uint8_t>(element);
    }
  };
  forEachBand(rows, columns, [&](int64_t top, int64_t bottom) {
    for (int64_t row = top; row < bottom; ++row)
      copyRow(layout.rows.locate(row), &target[row * rowStride]);
  });
}
