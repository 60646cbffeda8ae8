//===- TensorCore.cpp - The arithmetic of the H100's MMA ------------------===//

#include "TensorCore.h"

#include "FloatFormat.h"

#include "llvm/ADT/STLExtras.h"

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

/// The unit that multiplies one type.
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
  const int termBits = type == MmaType::E4M3 ? 13 : 25;
  const int sumBits = type == MmaType::E4M3 ? 13 : 23;

private:
  unsigned getCode(const MmaRow &row, size_t k) const {
    return type == MmaType::E4M3 ? row[k] : row[2 * k] | row[2 * k + 1] << 8;
  }
  double decode(unsigned code) const;

  std::vector<Factor> factors;
};

/// An operand decoded and transposed, so that loops over `n` vectorise.
struct Columns {
  Columns(const Datapath &path, llvm::ArrayRef<MmaRow> rows);

  llvm::ArrayRef<MmaRow> rows;
  std::array<std::array<float, maxMmaWidth>, maxDepth> significands;
  std::array<std::array<int16_t, maxMmaWidth>, maxDepth> exponents;
  std::array<bool, maxMmaWidth> isFinite;
};

} // namespace

double Datapath::decode(unsigned code) const {
  if (type != MmaType::E4M3)
    return (type == MmaType::F16 ? f16Format : bf16Format).decode(code);
  // Its bits are those of an f16 that is 256 times smaller. It has no infinity.
  if ((code & 0x7F) == 0x7F)
    return std::numeric_limits<double>::quiet_NaN();
  return 256 * f16Format.decode((code & 0x80) << 8 | (code & 0x7F) << 7);
}

Datapath::Datapath(MmaType type)
    : type(type), factors(type == MmaType::E4M3 ? 1 << 8 : 1 << 16) {
  int minExponent = type == MmaType::E4M3  ? -6
                    : type == MmaType::F16 ? f16Format.getMinExponent()
                                           : bf16Format.getMinExponent();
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

Columns::Columns(const Datapath &path, llvm::ArrayRef<MmaRow> rows)
    : rows(rows) {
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
static float addSpecial(const Datapath &path, const MmaRow &lhs,
                        const MmaRow &rhs, double sum) {
  for (size_t k = 0; k < path.depth; ++k)
    sum += path.getValue(lhs, k) * path.getValue(rhs, k);
  return std::bit_cast<float>(static_cast<uint32_t>(f32Format.encode(sum)));
}

static void multiplyRow(const Datapath &path, const MmaRow &row,
                        const Columns &columns,
                        llvm::MutableArrayRef<float> sums) {
  size_t width = sums.size();
  std::array<int16_t, maxMmaWidth> largest;
  for (size_t n = 0; n < width; ++n)
    largest[n] = sums[n] == 0 ? leastExponent
                              : std::clamp(getExponent(sums[n]),
                                           f32Format.getMinExponent(), 127);
  bool isRowFinite = true;
  for (size_t k = 0; k < path.depth; ++k) {
    Factor factor = path.getFactor(row, k);
    isRowFinite &= factor.isFinite;
    for (size_t n = 0; n < width; ++n)
      largest[n] = std::max<int16_t>(largest[n],
                                     factor.exponent + columns.exponents[k][n]);
  }

  // In units of 2 ^ (largest - termBits). The products alone cannot overflow.
  std::array<int32_t, maxMmaWidth> units;
  std::fill_n(units.begin(), width, 0);
  for (size_t k = 0; k < path.depth; ++k) {
    Factor factor = path.getFactor(row, k);
    int16_t biased = factor.exponent + path.termBits + 127;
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
      sums[n] = addSpecial(path, row, columns.rows[n], sums[n]);
      continue;
    }
    int shift = path.termBits - largest[n];
    int64_t total =
        units[n] + static_cast<int64_t>(sums[n] * powerOfTwo(shift));
    sums[n] =
        truncate(static_cast<double>(total) * powerOfTwo(-shift), path.sumBits);
  }
}

void qgemm::sim::multiply(MmaType type, llvm::ArrayRef<MmaRow> lhs,
                          llvm::ArrayRef<MmaRow> rhs,
                          llvm::MutableArrayRef<float> sums) {
  const Datapath &path = type == MmaType::E4M3  ? getDatapath<MmaType::E4M3>()
                         : type == MmaType::F16 ? getDatapath<MmaType::F16>()
                                                : getDatapath<MmaType::BF16>();
  Columns columns(path, rhs);
  for (auto [m, row] : llvm::enumerate(lhs))
    multiplyRow(path, row, columns, sums.slice(m * rhs.size(), rhs.size()));
}
