//===- FloatFormat.h - IEEE floats of up to 32 bits, quickly ----*- C++ -*-===//
//
// A kernel converts and multiplies every weight, and APFloat would take most of
// the simulator's time.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_FLOATFORMAT_H
#define QGEMM_LIB_SIMULATOR_FLOATFORMAT_H

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace qgemm::sim {

constexpr double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// Rounded down. Far below any float's for zero.
constexpr int getExponent(double value) {
  return static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023;
}

struct FloatFormat {
  int exponentBits;
  int fractionBits;

  constexpr int getMinExponent() const { return 2 - (1 << (exponentBits - 1)); }
  constexpr uint64_t getSignBit() const {
    return uint64_t{1} << (exponentBits + fractionBits);
  }
  constexpr uint64_t getInfinity() const {
    return getSignBit() - (uint64_t{1} << fractionBits);
  }
  /// The only NaN that the GPU makes.
  constexpr uint64_t getNan() const { return getSignBit() - 1; }

  /// Ignores any bits above the sign.
  constexpr double decode(uint64_t bits) const {
    uint64_t magnitude = bits & (getSignBit() - 1);
    // Subnormals share the exponent of the smallest normal values.
    uint64_t steps = std::max<uint64_t>(magnitude >> fractionBits, 1) - 1;
    double value =
        static_cast<int>(magnitude - (steps << fractionBits)) *
        powerOfTwo(getMinExponent() + static_cast<int>(steps) - fractionBits);
    if (magnitude >= getInfinity())
      value = magnitude == getInfinity()
                  ? std::numeric_limits<double>::infinity()
                  : std::numeric_limits<double>::quiet_NaN();
    return bits & getSignBit() ? -value : value;
  }

  /// Rounds to nearest, ties to even.
  uint64_t encode(double value) const {
    if (std::isnan(value))
      return getNan();
    double magnitude = std::min(std::abs(value), 0x1p128);
    int exponent = std::max(getExponent(magnitude), getMinExponent());
    // The addition leaves the rounded significand in the low bits. If that has
    // reached the next power of two, it carries into the exponent below.
    auto significand = static_cast<uint32_t>(std::bit_cast<uint64_t>(
        magnitude * powerOfTwo(fractionBits - exponent) + 0x1p52));
    auto steps = static_cast<uint64_t>(exponent - getMinExponent());
    return std::min((steps << fractionBits) + significand, getInfinity()) |
           (std::signbit(value) ? getSignBit() : 0);
  }
};

inline constexpr FloatFormat f16Format{5, 10};
inline constexpr FloatFormat bf16Format{8, 7};
inline constexpr FloatFormat f32Format{8, 23};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_FLOATFORMAT_H
