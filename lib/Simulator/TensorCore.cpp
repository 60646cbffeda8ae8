//===- TensorCore.cpp - The arithmetic of the H100's FP8 MMA --------------===//

#include "TensorCore.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <cmath>

using namespace qgemm::sim;

static constexpr int fractionBits = 13;
static constexpr size_t depth = std::tuple_size_v<MmaRow>;

namespace {

struct Factor {
  /// Zero for a NaN, which is handled apart.
  float value;
  int16_t exponent;
};

/// An operand decoded and transposed, so that loops over `n` vectorise.
struct Columns {
  explicit Columns(llvm::ArrayRef<MmaRow> rows);

  size_t count;
  std::array<std::array<float, maxMmaWidth>, depth> values;
  std::array<std::array<int16_t, maxMmaWidth>, depth> exponents;
  std::array<bool, maxMmaWidth> hasNan;
};

} // namespace

static constexpr bool isNan(uint8_t code) { return (code & 0x7F) == 0x7F; }

static constexpr double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

static constexpr Factor decode(uint8_t code) {
  // A zero never sets the alignment.
  if ((code & 0x7F) == 0 || isNan(code))
    return {0, -1000};
  int field = code >> 3 & 15;
  int exponent = std::max(field, 1) - 7;
  int eighths = (code & 7) + (field == 0 ? 0 : 8);
  return {static_cast<float>((code & 0x80 ? -eighths : eighths) *
                             powerOfTwo(exponent - 3)),
          static_cast<int16_t>(exponent)};
}

static constexpr auto factors = [] {
  std::array<Factor, 256> table{};
  for (size_t code = 0; code < table.size(); ++code)
    table[code] = decode(code);
  return table;
}();

Columns::Columns(llvm::ArrayRef<MmaRow> rows) : count(rows.size()) {
  for (size_t n = 0; n < count; ++n) {
    hasNan[n] = llvm::any_of(rows[n], isNan);
    for (size_t k = 0; k < depth; ++k) {
      values[k][n] = factors[rows[n][k]].value;
      exponents[k][n] = factors[rows[n][k]].exponent;
    }
  }
}

static int16_t getExponent(float value) {
  int field = static_cast<int>(std::bit_cast<uint32_t>(value) >> 23 & 0xFF);
  return static_cast<int16_t>(std::max(field, 1) - 127);
}

/// `units` is a sum in units of 2 ^ (exponent - fractionBits).
static float normalise(int32_t units, int exponent) {
  auto bits = std::bit_cast<uint32_t>(
      static_cast<float>(units * powerOfTwo(exponent - fractionBits)));
  return std::bit_cast<float>(bits & ~uint32_t{0} << (23 - fractionBits));
}

static void multiplyRow(const MmaRow &row, const Columns &columns,
                        llvm::MutableArrayRef<float> sums) {
  std::array<int16_t, maxMmaWidth> largest;
  for (size_t n = 0; n < columns.count; ++n)
    largest[n] = getExponent(sums[n]);
  for (size_t k = 0; k < depth; ++k)
    for (size_t n = 0; n < columns.count; ++n)
      largest[n] =
          std::max(largest[n], static_cast<int16_t>(factors[row[k]].exponent +
                                                    columns.exponents[k][n]));

  std::array<float, maxMmaWidth> scales;
  std::array<int32_t, maxMmaWidth> units;
  for (size_t n = 0; n < columns.count; ++n) {
    double scale = powerOfTwo(fractionBits - largest[n]);
    units[n] =
        std::isfinite(sums[n]) ? static_cast<int32_t>(sums[n] * scale) : 0;
    // Past a float's range, every product is zero.
    scales[n] = static_cast<float>(std::min(scale, powerOfTwo(127)));
  }
  for (size_t k = 0; k < depth; ++k)
    for (size_t n = 0; n < columns.count; ++n)
      units[n] += static_cast<int32_t>(factors[row[k]].value *
                                       columns.values[k][n] * scales[n]);

  bool rowHasNan = llvm::any_of(row, isNan);
  for (size_t n = 0; n < columns.count; ++n) {
    if (rowHasNan || columns.hasNan[n] || std::isnan(sums[n]))
      sums[n] = std::bit_cast<float>(0x7FFFFFFF);
    else if (std::isfinite(sums[n]))
      sums[n] = normalise(units[n], largest[n]);
  }
}

void qgemm::sim::multiplyE4M3(llvm::ArrayRef<MmaRow> lhs,
                              llvm::ArrayRef<MmaRow> rhs,
                              llvm::MutableArrayRef<float> sums) {
  Columns columns(rhs);
  for (auto [m, row] : llvm::enumerate(lhs))
    multiplyRow(row, columns, sums.slice(m * rhs.size(), rhs.size()));
}
