//===- Scalars.cpp - Element types on the host ----------------------------===//
//
// APFloat defines each type, but is too slow for a matrix. Decoding looks up
// its answers, and encoding rounds in integers.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Endian.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

using namespace llvm;
using namespace qgemm;

namespace {
/// A binary floating-point type, stored in the low bits of a `Word`.
template <typename Word, APFloat::Semantics Kind,
          unsigned Bits = 8 * sizeof(Word)>
struct Codec {
  static constexpr Word signBit = Word{1} << (Bits - 1);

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
    double largest = APFloat::getLargest(getSemantics()).convertToDouble();
    return {-largest, largest,
            APFloat::getSmallest(getSemantics()).convertToDouble(),
            std::ldexp(1.0, -precision)};
  }

  static std::vector<float> tabulate() {
    std::vector<float> table(size_t{1} << 8 * sizeof(Word));
    for (auto [code, value] : enumerate(table)) {
      APFloat exact(getSemantics(), APInt(Bits, code % (size_t{1} << Bits)));
      // APFloat converts E8M0's NaN to an infinity.
      value = exact.isNaN() ? NAN : exact.convertToFloat();
    }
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

/// E8M0: a float's exponent field alone.
struct ExponentCodec : Codec<uint8_t, APFloat::S_Float8E8M0FNU> {
  static NumericLimits getLimits() {
    NumericLimits limits = Codec::getLimits();
    limits.lowest = limits.smallest;
    return limits;
  }

  static void encode(ArrayRef<float> values, uint8_t *bytes) {
    constexpr int bias = 127;
    for (float value : values) {
      // The next power of two is nearer from 1.5 times this one.
      int exponent = std::ilogb(static_cast<double>(value) * 4 / 3);
      *bytes++ = std::clamp(exponent, -bias, bias) + bias;
    }
  }
};

/// An integer, in the low bits of a `Word` that is signed if it is.
template <typename Word, unsigned Bits = 8 * sizeof(Word)>
struct IntegerCodec {
  static constexpr bool isSigned = std::is_signed_v<Word>;
  static constexpr auto mask = static_cast<Word>(~uint64_t{0} >> (64 - Bits));

  static NumericLimits getLimits() {
    double count = std::ldexp(1.0, Bits);
    double lowest = isSigned ? -count / 2 : 0;
    return {lowest, lowest + count - 1, 1, 0};
  }

  static void decode(const uint8_t *bytes, MutableArrayRef<double> values) {
    for (double &value : values) {
      auto word = static_cast<std::make_unsigned_t<Word>>(
          support::endian::readNext<Word>(bytes, endianness::little) & mask);
      value = isSigned ? static_cast<double>(SignExtend64<Bits>(word))
                       : static_cast<double>(word);
    }
  }

  static void encode(ArrayRef<float> values, uint8_t *bytes) {
    static const NumericLimits limits = getLimits();
    for (double value : values) {
      int64_t rounded =
          std::llrint(std::clamp(value, limits.lowest, limits.largest));
      support::endian::writeNext(bytes, static_cast<Word>(rounded & mask),
                                 endianness::little);
    }
  }

  static int64_t countNaNs(ArrayRef<uint8_t>) { return 0; }
};

/// An index into a rising table.
template <ElementType Type>
struct TableCodec {
  static NumericLimits getLimits() {
    std::span table = getTable(Type);
    return {table.front(), table.back(), *upper_bound(table, 0.0F), 0};
  }

  static void decode(const uint8_t *bytes, MutableArrayRef<double> values) {
    std::span table = getTable(Type);
    for (double &value : values)
      value = table[*bytes++ % table.size()];
  }

  static void encode(ArrayRef<float> values, uint8_t *bytes) {
    std::span table = getTable(Type);
    for (float value : values) {
      uint8_t code = 0;
      for (size_t next = 1; next < table.size(); ++next)
        code += value > (table[next - 1] + table[next]) / 2;
      *bytes++ = code;
    }
  }

  static int64_t countNaNs(ArrayRef<uint8_t>) { return 0; }
};
} // namespace

template <typename Action>
static auto withCodec(ElementType type, Action action) {
  switch (type) {
  case ElementType::E4M3:
    return action(Codec<uint8_t, APFloat::S_Float8E4M3FN>());
  case ElementType::E5M2:
    return action(Codec<uint8_t, APFloat::S_Float8E5M2>());
  case ElementType::F16:
    return action(Codec<uint16_t, APFloat::S_IEEEhalf>());
  case ElementType::BF16:
    return action(Codec<uint16_t, APFloat::S_BFloat>());
  case ElementType::F32:
    return action(Codec<uint32_t, APFloat::S_IEEEsingle>());
  case ElementType::E2M1:
    return action(Codec<uint8_t, APFloat::S_Float4E2M1FN, 4>());
  case ElementType::E8M0:
    return action(ExponentCodec());
  case ElementType::NF4:
    return action(TableCodec<ElementType::NF4>());
  case ElementType::U2:
    return action(IntegerCodec<uint8_t, 2>());
  case ElementType::S2:
    return action(IntegerCodec<int8_t, 2>());
  case ElementType::U3:
    return action(IntegerCodec<uint8_t, 3>());
  case ElementType::S3:
    return action(IntegerCodec<int8_t, 3>());
  case ElementType::U4:
    return action(IntegerCodec<uint8_t, 4>());
  case ElementType::S4:
    return action(IntegerCodec<int8_t, 4>());
  case ElementType::U5:
    return action(IntegerCodec<uint8_t, 5>());
  case ElementType::S5:
    return action(IntegerCodec<int8_t, 5>());
  case ElementType::U6:
    return action(IntegerCodec<uint8_t, 6>());
  case ElementType::S6:
    return action(IntegerCodec<int8_t, 6>());
  case ElementType::U7:
    return action(IntegerCodec<uint8_t, 7>());
  case ElementType::S7:
    return action(IntegerCodec<int8_t, 7>());
  case ElementType::U8:
    return action(IntegerCodec<uint8_t>());
  case ElementType::S8:
    return action(IntegerCodec<int8_t>());
  case ElementType::I32:
    return action(IntegerCodec<int32_t>());
  case ElementType::I64:
    return action(IntegerCodec<int64_t>());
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

void qgemm::roundTo(ElementType type, MutableArrayRef<float> values) {
  if (type == ElementType::F32)
    return;
  withCodec(type, [&](auto codec) {
    static const NumericLimits limits = codec.getLimits();
    // Half a step past the largest value.
    static const double overflow =
        limits.largest +
        std::ldexp(limits.roundoff, std::ilogb(limits.largest));
    bool overflows = getBitWidth(type) == 16;
    SmallVector<uint8_t> codes(values.size() * getByteWidth(type));
    SmallVector<double> rounded(values.size());
    codec.encode(values, codes.data());
    codec.decode(codes.data(), rounded);
    for (size_t index = 0; index < values.size(); ++index) {
      float &value = values[index];
      if (overflows && std::abs(value) >= overflow)
        value *= std::numeric_limits<float>::infinity();
      else if (!std::isnan(value))
        value = static_cast<float>(rounded[index]);
    }
  });
}

uint8_t qgemm::getExponentAbove(float value) {
  constexpr int bias = 127;
  int exponent = 0;
  float fraction = std::frexp(std::abs(value), &exponent);
  if (fraction == 0)
    return 1;
  return std::clamp(exponent - (fraction == 0.5F) + bias, 1, 2 * bias);
}

int64_t qgemm::countNaNs(ElementType type, ArrayRef<uint8_t> bytes) {
  return withCodec(type, [&](auto codec) { return codec.countNaNs(bytes); });
}
