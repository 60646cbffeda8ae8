//===- TensorCore.cpp - The arithmetic of the tensor cores ----------------===//

#include "TensorCore.h"

#include "FloatFormat.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"

#include <cstring>
#include <numeric>
#include <vector>

using namespace qgemm::sim;

static constexpr size_t maxDepth = std::tuple_size_v<MmaRow>;
/// No alignment is finer than this exponent's.
static constexpr int leastExponent = -133;

namespace {

/// `significand * 2 ^ exponent`. Zeros never set the alignment. Infinities and
/// NaNs are zeros here, and are handled apart.
struct Factor {
  float significand = 0;
  int16_t exponent = -1000;
  bool isFinite = true;
};

/// How the unit takes one type of float.
class Datapath {
public:
  explicit Datapath(MmaType type);

  double getValue(const MmaRow &row, size_t k) const {
    return decode(getCode(row, k));
  }
  const Factor &getFactor(const MmaRow &row, size_t k) const {
    return factors[getCode(row, k)];
  }

  const MmaType type;
  const size_t depth = getDepth(type);
  /// The fraction bits that an aligned term keeps, and that the sum keeps.
  int getTermBits(Generation generation) const {
    if (isFp8())
      return 13;
    return generation == Generation::Hopper ? 25 : 24;
  }
  const int sumBits = isFp8() ? 13 : 23;

private:
  bool isFp8() const { return type == MmaType::E4M3 || type == MmaType::E5M2; }
  unsigned getCode(const MmaRow &row, size_t k) const {
    return isFp8() ? row[k] : row[2 * k] | row[2 * k + 1] << 8;
  }
  double decode(unsigned code) const;

  std::vector<Factor> factors;
};

/// An operand decoded and transposed, so that loops over `n` vectorise.
struct Columns {
  Columns(const Datapath &path, llvm::ArrayRef<MmaRow> rows);

  const Datapath &path;
  llvm::ArrayRef<MmaRow> rows;
  std::array<std::array<float, maxMmaWidth>, maxDepth> significands;
  std::array<std::array<int16_t, maxMmaWidth>, maxDepth> exponents;
  std::array<bool, maxMmaWidth> isFinite;
};

} // namespace

/// For any float but e4m3, which does not follow IEEE's rules.
static FloatFormat getFormat(MmaType type) {
  if (type == MmaType::E5M2)
    return {.exponentBits = 5, .fractionBits = 2};
  return type == MmaType::F16 ? f16Format : bf16Format;
}

double Datapath::decode(unsigned code) const {
  if (type != MmaType::E4M3)
    return getFormat(type).decode(code);
  // Its bits are those of an f16 that is 256 times smaller. It has no infinity.
  if ((code & 0x7F) == 0x7F)
    return std::numeric_limits<double>::quiet_NaN();
  return 256 * f16Format.decode((code & 0x80) << 8 | (code & 0x7F) << 7);
}

Datapath::Datapath(MmaType type)
    : type(type), factors(isFp8() ? 1 << 8 : 1 << 16) {
  // Subnormals are not normalised, so their leading zeros use up a term's bits.
  int minExponent =
      type == MmaType::E4M3 ? -6 : getFormat(type).getMinExponent();
  for (auto [code, factor] : llvm::enumerate(factors)) {
    double value = decode(code);
    factor.isFinite = std::isfinite(value);
    if (!factor.isFinite || value == 0)
      continue;
    factor.exponent = std::max(getExponent(value), minExponent);
    factor.significand = value * powerOfTwo(-factor.exponent);
  }
}

template <MmaType Type>
static const Datapath &getDatapath() {
  static const Datapath path(Type);
  return path;
}

static const Datapath &getDatapath(MmaType type) {
  switch (type) {
  case MmaType::E4M3:
    return getDatapath<MmaType::E4M3>();
  case MmaType::E5M2:
    return getDatapath<MmaType::E5M2>();
  case MmaType::F16:
    return getDatapath<MmaType::F16>();
  case MmaType::BF16:
    return getDatapath<MmaType::BF16>();
  case MmaType::S8:
    break;
  }
  llvm_unreachable("not a float");
}

Columns::Columns(const Datapath &path, llvm::ArrayRef<MmaRow> rows)
    : path(path), rows(rows) {
  for (auto [n, row] : llvm::enumerate(rows)) {
    bool allFinite = true;
    for (size_t k = 0; k < path.depth; ++k) {
      const Factor &factor = path.getFactor(row, k);
      significands[k][n] = factor.significand;
      exponents[k][n] = factor.exponent;
      allFinite &= factor.isFinite;
    }
    isFinite[n] = allFinite;
  }
}

/// Truncates to a float with `bits` fraction bits, or overflows.
static float truncate(double value, int bits) {
  int exponent = std::max(getExponent(value), f32Format.getMinExponent());
  auto units = static_cast<int32_t>(value * powerOfTwo(bits - exponent));
  return static_cast<float>(units * powerOfTwo(exponent - bits));
}

/// For a sum with some term that is not finite, which alone decides it.
static float addSpecial(const Datapath &path, const MmaRow &row,
                        const Columns &columns, size_t n, double sum) {
  for (size_t k = 0; k < path.depth; ++k)
    sum += path.getValue(row, k) * columns.path.getValue(columns.rows[n], k);
  return std::bit_cast<float>(static_cast<uint32_t>(f32Format.encode(sum)));
}

/// Adds the products from `begin` to `end` at once.
static void multiplyRow(const Datapath &path, const MmaRow &row,
                        const Columns &columns, size_t begin, size_t end,
                        int termBits, llvm::MutableArrayRef<uint32_t> bits) {
  size_t width = bits.size();
  std::array<float, maxMmaWidth> sums;
  std::memcpy(sums.data(), bits.data(), width * sizeof(float));
  std::array<int16_t, maxMmaWidth> largest;
  for (size_t n = 0; n < width; ++n)
    largest[n] = sums[n] == 0 ? leastExponent
                              : std::clamp(getExponent(sums[n]),
                                           f32Format.getMinExponent(), 127);
  bool isRowFinite = true;
  for (size_t k = begin; k < end; ++k) {
    Factor factor = path.getFactor(row, k);
    isRowFinite &= factor.isFinite;
    for (size_t n = 0; n < width; ++n)
      largest[n] = std::max<int16_t>(largest[n],
                                     factor.exponent + columns.exponents[k][n]);
  }

  // In units of 2 ^ (largest - termBits). The products alone cannot overflow.
  std::array<int32_t, maxMmaWidth> units;
  std::fill_n(units.begin(), width, 0);
  for (size_t k = begin; k < end; ++k) {
    Factor factor = path.getFactor(row, k);
    int16_t biased = factor.exponent + termBits + 127;
    for (size_t n = 0; n < width; ++n) {
      int field =
          std::max<int16_t>(biased + columns.exponents[k][n] - largest[n], 64);
      units[n] +=
          static_cast<int32_t>(factor.significand * columns.significands[k][n] *
                               std::bit_cast<float>(field << 23));
    }
  }

  for (size_t n = 0; n < width; ++n) {
    if (!isRowFinite || !columns.isFinite[n] || !std::isfinite(sums[n])) {
      sums[n] = addSpecial(path, row, columns, n, sums[n]);
      continue;
    }
    int shift = termBits - largest[n];
    int64_t total =
        units[n] + static_cast<int64_t>(sums[n] * powerOfTwo(shift));
    sums[n] =
        truncate(static_cast<double>(total) * powerOfTwo(-shift), path.sumBits);
  }
  std::memcpy(bits.data(), sums.data(), width * sizeof(float));
}

static void multiplyIntegers(llvm::ArrayRef<MmaRow> lhs,
                             llvm::ArrayRef<MmaRow> rhs,
                             llvm::MutableArrayRef<uint32_t> sums) {
  // Hosts have an instruction for dot products of 16-bit integers.
  using WideRow = std::array<int16_t, maxDepth>;
  auto widen = [](const MmaRow &row) {
    WideRow wide;
    llvm::copy(std::bit_cast<std::array<int8_t, maxDepth>>(row), wide.begin());
    return wide;
  };
  std::array<WideRow, maxMmaWidth> columns;
  llvm::transform(rhs, columns.begin(), widen);
  for (auto [m, codes] : llvm::enumerate(lhs)) {
    WideRow row = widen(codes);
    for (size_t n = 0; n < rhs.size(); ++n)
      sums[m * rhs.size() + n] +=
          std::inner_product(row.begin(), row.end(), columns[n].begin(), 0);
  }
}

void qgemm::sim::multiply(MmaTypes types, llvm::ArrayRef<MmaRow> lhs,
                          llvm::ArrayRef<MmaRow> rhs,
                          llvm::MutableArrayRef<uint32_t> sums,
                          Generation generation) {
  if (types.lhs == MmaType::S8) {
    multiplyIntegers(lhs, rhs, sums);
    return;
  }
  const Datapath &path = getDatapath(types.lhs);
  Columns columns(getDatapath(types.rhs), rhs);
  size_t run = generation == Generation::Hopper ? path.depth : path.depth / 2;
  for (auto [m, row] : llvm::enumerate(lhs))
    for (size_t begin = 0; begin < path.depth; begin += run)
      multiplyRow(path, row, columns, begin, begin + run,
                  path.getTermBits(generation),
                  sums.slice(m * rhs.size(), rhs.size()));
}
