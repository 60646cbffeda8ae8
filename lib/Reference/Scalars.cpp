//===- Scalars.cpp - Element types on the host ----------------------------===//
//
// APFloat defines each type, but is too slow for a matrix. Decoding looks up
// its answers, and encoding rounds in integers.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Reference/Scalars.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Endian.h"

#include <bit>
#include <cmath>
#include <vector>

using namespace llvm;
using namespace qgemm;

namespace {
/// A binary floating-point type, stored in a `Word`.
template <typename Word, APFloat::Semantics Kind>
struct Codec {
  static constexpr unsigned bits = 8 * sizeof(Word);
  static constexpr Word signBit = Word{1} << (bits - 1);

  static const fltSemantics &getSemantics() {
    return APFloat::EnumToSemantics(Kind);
  }
  static Word load(const uint8_t *bytes, size_t index) {
    return support::endian::read<Word>(bytes + index * sizeof(Word),
                                       endianness::little);
  }

  static NumericLimits getLimits() {
    int precision =
        static_cast<int>(APFloat::semanticsPrecision(getSemantics()));
    return {APFloat::getLargest(getSemantics()).convertToDouble(),
            APFloat::getSmallest(getSemantics()).convertToDouble(),
            std::ldexp(1.0, -precision)};
  }

  static std::vector<float> tabulate() {
    std::vector<float> table(size_t{1} << bits);
    for (auto [code, value] : enumerate(table))
      value = APFloat(getSemantics(), APInt(bits, code)).convertToFloat();
    return table;
  }

  static void decode(const uint8_t *bytes, MutableArrayRef<double> values) {
    if constexpr (sizeof(Word) == sizeof(float)) {
      for (size_t index = 0; index < values.size(); ++index)
        values[index] = std::bit_cast<float>(load(bytes, index));
    } else {
      static const std::vector<float> table = tabulate();
      for (size_t index = 0; index < values.size(); ++index)
        values[index] = table[load(bytes, index)];
    }
  }

  static void encode(ArrayRef<float> values, uint8_t *bytes) {
    if constexpr (sizeof(Word) == sizeof(float))
      std::memcpy(bytes, values.data(), values.size() * sizeof(float));
    else
      narrow(values, bytes);
  }

  static void narrow(ArrayRef<float> values, uint8_t *bytes) {
    static const NumericLimits limits = getLimits();
    const auto largest = static_cast<float>(limits.largest);
    const unsigned fractionBits =
        APFloat::semanticsPrecision(getSemantics()) - 1;
    const unsigned dropped = 23 - fractionBits;
    const int minExponent = APFloat::semanticsMinExponent(getSemantics());
    const uint32_t biasDifference = (minExponent + 126) << fractionBits;
    const float leastNormal = std::ldexp(1.0F, minExponent);
    // Its last place is one subnormal step, so adding it rounds to steps.
    const auto anchor = static_cast<float>(0x1p23 * limits.smallest);

    for (float value : values) {
      float magnitude = std::min(std::abs(value), largest);
      auto wide = std::bit_cast<uint32_t>(magnitude);
      uint32_t justUnderHalf = (1U << (dropped - 1)) - 1;
      uint32_t odd = (wide >> dropped) & 1;
      uint32_t normal =
          ((wide + justUnderHalf + odd) >> dropped) - biasDifference;
      uint32_t subnormal = std::bit_cast<uint32_t>(magnitude + anchor) -
                           std::bit_cast<uint32_t>(anchor);
      auto word =
          static_cast<Word>((magnitude < leastNormal ? subnormal : normal) |
                            (std::signbit(value) ? signBit : 0));
      support::endian::write(bytes, word, endianness::little);
      bytes += sizeof(Word);
    }
  }

  static int64_t countNaNs(ArrayRef<uint8_t> bytes) {
    static const auto greatestNumber =
        static_cast<Word>((APFloat::semanticsHasInf(getSemantics())
                               ? APFloat::getInf(getSemantics())
                               : APFloat::getLargest(getSemantics()))
                              .bitcastToAPInt()
                              .getZExtValue());
    uint32_t count = 0;
    for (size_t index = 0; index < bytes.size() / sizeof(Word); ++index)
      count += static_cast<Word>(load(bytes.data(), index) & ~signBit) >
               greatestNumber;
    return count;
  }
};
} // namespace

template <typename Action>
static auto withCodec(ElementType type, Action action) {
  switch (type) {
  case ElementType::E4M3:
    return action(Codec<uint8_t, APFloat::S_Float8E4M3FN>());
  case ElementType::F16:
    return action(Codec<uint16_t, APFloat::S_IEEEhalf>());
  case ElementType::BF16:
    return action(Codec<uint16_t, APFloat::S_BFloat>());
  case ElementType::F32:
    return action(Codec<uint32_t, APFloat::S_IEEEsingle>());
  }
  llvm_unreachable("unknown element type");
}

NumericLimits qgemm::getLimits(ElementType type) {
  return withCodec(type, [](auto codec) { return codec.getLimits(); });
}

void qgemm::decode(ElementType type, const uint8_t *bytes,
                   MutableArrayRef<double> values) {
  withCodec(type, [&](auto codec) { codec.decode(bytes, values); });
}

void qgemm::encode(ElementType type, ArrayRef<float> values, uint8_t *bytes) {
  withCodec(type, [&](auto codec) { codec.encode(values, bytes); });
}

int64_t qgemm::countNaNs(ElementType type, ArrayRef<uint8_t> bytes) {
  return withCodec(type, [&](auto codec) { return codec.countNaNs(bytes); });
}
