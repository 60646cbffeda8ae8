//===- FoldedWeight.cpp - A weight to and from FoldedOrder ----------------===//

#include "FoldedWeight.h"

#include "Bands.h"
#include "qgemm/Formats/FoldedOrder.h"

#include <cstring>

using namespace qgemm;

static constexpr FragmentOrder order{4, 8};
static constexpr int unit = FoldedOrder::unitScale;
static constexpr int nanScale = UINT8_MAX;
static constexpr int fractionBits = 23;
static constexpr uint32_t signBit = 1U << 31;

static uint32_t readWord(const uint8_t *bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

static void writeWord(uint8_t *bytes, uint32_t word) {
  std::memcpy(bytes, &word, sizeof(word));
}

/// Only a block of zeros can wrap. That keeps its scale for unpacking.
static uint8_t shiftScale(int scale, int distance) {
  return scale == nanScale ? scale : (scale + distance + nanScale) % nanScale;
}

namespace {
/// The exponents of a row's blocks, without those of zeros.
struct Span {
  bool folds() const { return most - least <= 2 * FoldedOrder::reach; }
  /// That of a wide row takes no scale further from one.
  int getBase() const {
    return folds() ? std::max((least + most) / 2, 1)
                   : std::clamp(unit, least, most);
  }

  int least = nanScale - 1;
  int most = 0;
};

/// A packed weight's buffers. Each block of a row lies in one square.
class Blocks {
public:
  Blocks(const GemmSpec &gemm, WeightBuffers &buffers)
      : rows(gemm.getWeightRows()),
        columns(gemm.getStorage(Operand::BScale, 1).rows),
        codes(buffers.at(Operand::B)), scales(buffers.at(Operand::BScale)),
        outers(buffers.at(Operand::BOuterScale)),
        codeStride(gemm.describe(Operand::B).getRowStride(1)),
        scaleStride(gemm.describe(Operand::BScale).getRowStride(1)) {}

  uint8_t &getScale(int64_t row, int64_t block) const {
    return scales[block * scaleStride + row];
  }
  uint8_t *getOuter(int64_t row) const { return &outers[row * sizeof(float)]; }
  /// The codes must be in `FragmentOrder`.
  bool holdsZeros(int64_t row, int64_t block) const;
  Span measure(int64_t row) const;

  template <typename Visit>
  void forEachRow(Visit visit) const {
    forEachBand(rows, columns * order.countSquareColumns(),
                [&](int64_t top, int64_t bottom) {
                  for (int64_t row = top; row < bottom; ++row)
                    visit(row);
                });
  }
  /// Moves magnitudes to `FoldedOrder`, or back.
  template <bool Back>
  void moveMagnitudes(bool negate) const;

  int64_t rows;
  int64_t columns;

private:
  std::span<uint8_t> codes;
  std::span<uint8_t> scales;
  std::span<uint8_t> outers;
  int64_t codeStride;
  int64_t scaleStride;
};
} // namespace

bool Blocks::holdsZeros(int64_t row, int64_t block) const {
  const uint8_t *square = &codes[row / FragmentOrder::side * codeStride +
                                 block * order.getBrickBytes()];
  for (int column = 0; column < order.countSquareColumns(); ++column) {
    int bit =
        order.getBitOffset(static_cast<int>(row % FragmentOrder::side), column);
    if ((square[bit / 8] >> bit % 8 & 7) != 0)
      return false;
  }
  return true;
}

Span Blocks::measure(int64_t row) const {
  Span span;
  for (int64_t block = 0; block < columns; ++block)
    if (int scale = getScale(row, block);
        (scale < span.least || scale > span.most) && scale != nanScale &&
        !holdsZeros(row, block))
      span = {std::min(span.least, scale), std::max(span.most, scale)};
  return span;
}

template <bool Back>
void Blocks::moveMagnitudes(bool negate) const {
  constexpr uint32_t signs = ~FoldedOrder::magnitudeBits;
  uint32_t flip = negate ? signs : 0;
  for (size_t first = 0; first < codes.size(); first += sizeof(uint32_t)) {
    uint32_t word = readWord(&codes[first]);
    uint32_t moved = (word & signs) ^ flip;
#pragma GCC unroll 8
    for (int nibble = 0; nibble < 8; ++nibble) {
      int plain = 4 * nibble;
      int folded = FoldedOrder::locateMagnitude(nibble);
      moved |= (word >> (Back ? folded : plain) & 7) << (Back ? plain : folded);
    }
    writeWord(&codes[first], moved);
  }
}

void qgemm::foldScales(const GemmSpec &packed, WeightBuffers &buffers) {
  Blocks blocks(packed, buffers);
  std::vector<Span> spans(blocks.rows);
  blocks.forEachRow([&](int64_t row) { spans[row] = blocks.measure(row); });
  bool isWide = !std::ranges::all_of(spans, &Span::folds);

  blocks.forEachRow([&](int64_t row) {
    int base = spans[row].getBase();
    writeWord(blocks.getOuter(row), static_cast<uint32_t>(base)
                                            << fractionBits |
                                        (isWide ? signBit : 0));
    for (int64_t block = 0; block < blocks.columns; ++block) {
      uint8_t &scale = blocks.getScale(row, block);
      scale = shiftScale(scale, unit - base);
      // A promotion could make it infinite, and zero times that is NaN.
      if (isWide && scale > unit + FoldedOrder::reach && scale != nanScale &&
          blocks.holdsZeros(row, block))
        scale = unit;
    }
  });
  blocks.moveMagnitudes<false>(isWide);
}

WeightBuffers qgemm::unfoldScales(const GemmSpec &packed,
                                  WeightBuffers buffers) {
  Blocks blocks(packed, buffers);
  blocks.forEachRow([&](int64_t row) {
    int base =
        static_cast<uint8_t>(readWord(blocks.getOuter(row)) >> fractionBits);
    for (int64_t block = 0; block < blocks.columns; ++block) {
      uint8_t &scale = blocks.getScale(row, block);
      scale = shiftScale(scale, base - unit);
    }
  });
  blocks.moveMagnitudes<true>((readWord(blocks.getOuter(0)) & signBit) != 0);
  return buffers;
}
