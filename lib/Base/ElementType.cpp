//===- ElementType.cpp - Scalar types of operands -------------------------===//

#include "qgemm/Base/ElementType.h"

#include <array>
#include <bit>
#include <cassert>
#include <cmath>

using namespace qgemm;

namespace {
struct Traits {
  std::string_view name;
  int bits;
  /// Significant bits, and the exponents of the lowest and the highest bit.
  int precision;
  int lowest;
  int highest;
};
} // namespace

static Traits getTraits(ElementType type) {
  static constexpr std::array<Traits, 24> table{
      {{"e4m3", 8, 4, -9, 8},      {"e5m2", 8, 3, -16, 15},
       {"f16", 16, 11, -24, 15},   {"bf16", 16, 8, -133, 127},
       {"f32", 32, 24, -149, 127}, {"e2m1", 4, 2, -1, 2},
       {"e8m0", 8, 1, -127, 127},  {"nf4", 4, 24, -27, 0},
       {"u2", 2, 2, 0, 1},         {"s2", 2, 1, 0, 1},
       {"u3", 3, 3, 0, 2},         {"s3", 3, 2, 0, 2},
       {"u4", 4, 4, 0, 3},         {"s4", 4, 3, 0, 3},
       {"u5", 5, 5, 0, 4},         {"s5", 5, 4, 0, 4},
       {"u6", 6, 6, 0, 5},         {"s6", 6, 5, 0, 5},
       {"u7", 7, 7, 0, 6},         {"s7", 7, 6, 0, 6},
       {"u8", 8, 8, 0, 7},         {"s8", 8, 7, 0, 7},
       {"i32", 32, 31, 0, 31},     {"i64", 64, 63, 0, 63}}};
  return table[static_cast<size_t>(type)];
}

std::string_view qgemm::getName(ElementType type) {
  return getTraits(type).name;
}

int qgemm::getBitWidth(ElementType type) { return getTraits(type).bits; }

int qgemm::getByteWidth(ElementType type) {
  return (getBitWidth(type) + 7) / 8;
}

bool qgemm::isInteger(ElementType type) { return type >= ElementType::U2; }

bool qgemm::isSignedInteger(ElementType type) {
  return isInteger(type) && getTraits(type).precision < getBitWidth(type);
}

ElementType qgemm::getIntegerCodes(int bits, bool isSigned) {
  assert(bits >= 2 && bits <= 8);
  return static_cast<ElementType>(static_cast<int>(ElementType::U2) +
                                  2 * (bits - 2) + (isSigned ? 1 : 0));
}

std::span<const float> qgemm::getTable(ElementType type) {
  // As QLoRA defines them.
  static constexpr std::array normalFloats{
      -1.0F,        -0.6961928F,  -0.52507305F,  -0.3949175F,
      -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
      0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
      0.44070983F,  0.562617F,    0.72295684F,   1.0F};
  return type == ElementType::NF4 ? normalFloats : std::span<const float>();
}

double qgemm::decodeElement(ElementType type, uint32_t bits) {
  using enum ElementType;
  auto [name, width, precision, lowest, highest] = getTraits(type);
  uint32_t sign = 1U << (width - 1);
  if (std::span table = getTable(type); !table.empty())
    return table[bits];
  if (isInteger(type) && !isSignedInteger(type))
    return bits;
  if (isInteger(type))
    return static_cast<double>(bits ^ sign) - sign;
  if (type == F32 || type == BF16)
    return std::bit_cast<float>(bits << (32 - width));
  if (type == E8M0)
    return bits == UINT8_MAX ? NAN : std::ldexp(1, lowest + int(bits));

  uint32_t one = 1U << (precision - 1);
  uint32_t fraction = bits % one;
  auto exponent = static_cast<int>(bits % sign / one);
  double magnitude = exponent == 0
                         ? std::ldexp(fraction, lowest)
                         : std::ldexp(one + fraction, lowest + exponent - 1);
  if (magnitude > getLargest(type))
    magnitude = fraction == 0 ? INFINITY : NAN;
  return bits & sign ? -magnitude : magnitude;
}

double qgemm::getLargest(ElementType type) {
  auto [name, width, precision, lowest, highest] = getTraits(type);
  if (std::span table = getTable(type); !table.empty())
    return table.back();
  if (isInteger(type))
    return std::ldexp(1, precision) - (precision == width ? 1 : 0);
  // e4m3's last code is its NaN.
  int steps = type == ElementType::E4M3 ? 2 : 1;
  return std::ldexp(2 - std::ldexp(steps, 1 - precision), highest);
}

bool qgemm::holdsExactly(ElementType wide, ElementType narrow) {
  Traits outer = getTraits(wide);
  Traits inner = getTraits(narrow);
  return outer.precision >= inner.precision && outer.lowest <= inner.lowest &&
         outer.highest >= inner.highest;
}
