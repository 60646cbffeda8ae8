//===- Arithmetic.cpp - Scalar arithmetic in all 32 lanes -----------------===//

#include "Arithmetic.h"

#include "FloatFormat.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <cmath>
#include <functional>

using namespace qgemm::sim;
using llvm::APFloat;

static const llvm::fltSemantics &getSemantics(ScalarType type) {
  if (type.kind == ScalarType::Kind::F32)
    return APFloat::IEEEsingle();
  return type.kind == ScalarType::Kind::F16 ? APFloat::IEEEhalf()
                                            : APFloat::BFloat();
}

static FloatFormat getFormat(ScalarType type) {
  if (type.kind == ScalarType::Kind::F32)
    return f32Format;
  return type.kind == ScalarType::Kind::F16 ? f16Format : bf16Format;
}

static float toFloat(uint64_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits));
}

namespace {

/// Applies a function of one lane's operands to every lane.
class Evaluator {
public:
  Evaluator(const Instruction &instruction,
            llvm::MutableArrayRef<LaneValues> registers)
      : instruction(instruction), registers(registers) {}

  template <size_t Arity, typename Function>
  Lanes onBits(Function function) const {
    std::array<const LaneValues *, Arity> operands;
    for (size_t i = 0; i < Arity; ++i)
      operands[i] = &registers[instruction.operands[i]];
    LaneValues &result = registers[instruction.results.front()];
    auto mask = llvm::maskTrailingOnes<uint64_t>(instruction.resultType.bits);
    for (int lane = 0; lane < warpSize; ++lane)
      result[lane] =
          mask &
          static_cast<uint64_t>(std::apply(
              [&](auto... operand) { return function((*operand)[lane]...); },
              operands));
    return 0;
  }

  template <size_t Arity, typename Function>
  Lanes onSigned(Function function) const {
    return onBits<Arity>(
        [&, bits = instruction.operandType.bits](auto... operand) {
          return function(llvm::SignExtend64(operand, bits)...);
        });
  }

  /// Computes in doubles, then rounds to the result's type. For one basic
  /// operation that is as good as rounding once.
  template <size_t Arity, typename Function>
  Lanes onDoubles(Function function) const {
    return onBits<Arity>(
        [&, from = getFormat(instruction.operandType),
         to = getFormat(instruction.resultType)](auto... operand) {
          return to.encode(function(from.decode(operand)...));
        });
  }

  /// The same, but f32 takes the host's own arithmetic.
  template <size_t Arity, typename Function>
  Lanes onFloats(Function function) const {
    if (instruction.operandType.kind != ScalarType::Kind::F32)
      return onDoubles<Arity>(function);
    return onBits<Arity>([&](auto... operand) -> uint64_t {
      float result = function(toFloat(operand)...);
      return std::isnan(result) ? f32Format.getNan()
                                : std::bit_cast<uint32_t>(result);
    });
  }

  template <typename Integer, typename Function>
  Lanes divide(Function function) const {
    Lanes undefined = 0;
    int lane = 0;
    auto checked = [&](Integer a, Integer b) -> Integer {
      bool valid = b != 0;
      if constexpr (std::is_signed_v<Integer>)
        valid &= b != -1 || a != llvm::minIntN(instruction.operandType.bits);
      undefined |= Lanes{!valid} << lane++;
      return valid ? function(a, b) : 0;
    };
    std::is_signed_v<Integer> ? onSigned<2>(checked) : onBits<2>(checked);
    return undefined;
  }

  Lanes convertInteger() const {
    // A double holds these exactly, and every integer sum comes this way.
    if (instruction.flag && instruction.operandType.bits <= 32)
      return onSigned<1>([to = getFormat(instruction.resultType)](int64_t a) {
        return to.encode(static_cast<double>(a));
      });
    return onBits<1>([&](uint64_t bits) {
      // An inactive lane may still hold the bits of some wider value.
      llvm::APInt integer(instruction.operandType.bits, bits,
                          /*isSigned=*/false, /*implicitTrunc=*/true);
      APFloat value(getSemantics(instruction.resultType));
      value.convertFromAPInt(integer, instruction.flag,
                             APFloat::rmNearestTiesToEven);
      return value.bitcastToAPInt().getZExtValue();
    });
  }

  Lanes extractBits() const {
    return onBits<0>([&, lane = -1]() mutable {
      ++lane;
      uint64_t bits = 0;
      for (auto [i, operand] : llvm::enumerate(instruction.operands))
        bits |= registers[operand][lane] << i * instruction.operandType.bits;
      return bits >> instruction.value;
    });
  }

private:
  const Instruction &instruction;
  llvm::MutableArrayRef<LaneValues> registers;
};

struct FusedMultiplyAdd {
  float operator()(float a, float b, float c) const {
    return std::fma(a, b, c);
  }
  /// For 16-bit values, whose product is exact. An inexact sum is made odd, so
  /// that the next rounding cannot mistake it for a tie.
  double operator()(double a, double b, double c) const {
    double product = a * b;
    double sum = product + c;
    double added = sum - product;
    double lost = (product - (sum - added)) + (c - added);
    if (lost == 0 || !std::isfinite(sum) ||
        std::bit_cast<uint64_t>(sum) % 2 != 0)
      return sum;
    return std::nextafter(sum, std::copysign(HUGE_VAL, lost));
  }
};

} // namespace

/// Takes -0 to be less than +0.
template <typename Float>
static Float getMinimum(Float a, Float b, bool prefersNaN) {
  if (prefersNaN && std::isunordered(a, b))
    return a + b;
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

static Relation relate(double a, double b) {
  if (std::isunordered(a, b))
    return Unordered;
  if (a == b)
    return Same;
  return a < b ? Less : Greater;
}

/// Truncates and saturates, as `cvt.rzi` does.
static int64_t toSigned(double value, int bits) {
  if (std::isnan(value))
    return 0;
  double limit = powerOfTwo(bits - 1);
  return value >= limit ? llvm::maxIntN(bits)
                        : static_cast<int64_t>(std::max(value, -limit));
}

static uint64_t toFp8(float value, bool e5m2) {
  if (std::isnan(value))
    return 0x7F;
  if (e5m2)
    return FloatFormat{5, 2}.encode(std::clamp(value, -57344.0F, 57344.0F));
  // e4m3 has numbers where IEEE would have its infinity and NaNs.
  constexpr FloatFormat e4m3{4, 3};
  float magnitude = std::min(std::abs(value), 448.0F);
  uint64_t code =
      magnitude < 128 ? e4m3.encode(magnitude) : e4m3.encode(magnitude / 2) + 8;
  return code | (std::signbit(value) ? e4m3.getSignBit() : 0);
}

template <int FirstBit>
static uint64_t dot(uint64_t halves, uint64_t bytes, uint64_t addend) {
  return (halves & 0xFFFF) * (bytes >> FirstBit & 0xFF) +
         (halves >> 16) * (bytes >> (FirstBit + 8) & 0xFF) + addend;
}

static double flushSubnormal(double value) {
  return std::abs(value) < 0x1p-126 ? std::copysign(0.0, value) : value;
}

Lanes qgemm::sim::evaluate(const Instruction &instruction,
                           llvm::MutableArrayRef<LaneValues> registers) {
  Evaluator each(instruction, registers);
  auto identity = [](auto a) { return a; };
  auto min = [](auto a, auto b) { return std::min(a, b); };
  auto max = [](auto a, auto b) { return std::max(a, b); };
  auto compare = [&](auto holds) {
    return [holds, negates = instruction.flag](auto a, auto b) {
      return holds(a, b) != negates;
    };
  };

  FloatFormat format = getFormat(instruction.operandType);

  switch (instruction.opcode) {
  case Opcode::Constant:
    return each.onBits<0>([&] { return instruction.value; });
  case Opcode::Copy:
    return each.onBits<1>(identity);
  case Opcode::Logic:
    return each.onBits<3>([&](uint64_t a, uint64_t b, uint64_t c) {
      uint64_t result = 0;
      for (unsigned row = 0; row < 8; ++row)
        if (instruction.value >> row & 1)
          result |=
              (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
      return result;
    });
  case Opcode::Permute:
    return each.onBits<3>([](uint64_t low, uint64_t high, uint64_t selectors) {
      uint64_t result = 0;
      for (unsigned place = 0; place < 4; ++place, selectors >>= 4) {
        auto byte = static_cast<uint8_t>((selectors & 4 ? high : low) >>
                                         8 * (selectors & 3));
        if (selectors & 8)
          byte = byte & 0x80 ? 0xFF : 0;
        result |= uint64_t{byte} << 8 * place;
      }
      return result;
    });
  case Opcode::DotLow:
    return each.onBits<3>(dot<0>);
  case Opcode::DotHigh:
    return each.onBits<3>(dot<16>);
  case Opcode::Bitcast:
    return each.extractBits();
  case Opcode::ExtSI:
    return each.onSigned<1>(identity);
  case Opcode::AddI:
    return each.onBits<2>(std::plus());
  case Opcode::SubI:
    return each.onBits<2>(std::minus());
  case Opcode::MulI:
    return each.onBits<2>(std::multiplies());
  case Opcode::DivUI:
    return each.divide<uint64_t>(std::divides());
  case Opcode::RemUI:
    return each.divide<uint64_t>(std::modulus());
  case Opcode::DivSI:
    return each.divide<int64_t>(std::divides());
  case Opcode::RemSI:
    return each.divide<int64_t>(std::modulus());
  case Opcode::CeilDivUI:
    return each.divide<uint64_t>(llvm::divideCeil<uint64_t, uint64_t>);
  case Opcode::CeilDivSI:
    return each.divide<int64_t>(llvm::divideCeilSigned<int64_t, int64_t>);
  case Opcode::FloorDivSI:
    return each.divide<int64_t>(llvm::divideFloorSigned<int64_t, int64_t>);
  case Opcode::MinSI:
    return each.onSigned<2>(min);
  case Opcode::MaxSI:
    return each.onSigned<2>(max);
  case Opcode::MinUI:
    return each.onBits<2>(min);
  case Opcode::MaxUI:
    return each.onBits<2>(max);
  case Opcode::AndI:
    return each.onBits<2>(std::bit_and());
  case Opcode::OrI:
    return each.onBits<2>(std::bit_or());
  case Opcode::XorI:
    return each.onBits<2>(std::bit_xor());
  // PTX clamps the amount of a shift.
  case Opcode::ShLI:
    return each.onBits<2>(
        [](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; });
  case Opcode::ShRUI:
    return each.onBits<2>(
        [](uint64_t a, uint64_t b) { return b < 64 ? a >> b : 0; });
  case Opcode::ShRSI:
    return each.onSigned<2>(
        [](int64_t a, uint64_t b) { return a >> std::min<uint64_t>(b, 63); });
  case Opcode::Equal:
    return each.onBits<2>(compare(std::equal_to()));
  case Opcode::LessSI:
    return each.onSigned<2>(compare(std::less()));
  case Opcode::LessEqualSI:
    return each.onSigned<2>(compare(std::less_equal()));
  case Opcode::LessUI:
    return each.onBits<2>(compare(std::less()));
  case Opcode::LessEqualUI:
    return each.onBits<2>(compare(std::less_equal()));
  case Opcode::Select:
    return each.onBits<3>([](uint64_t condition, uint64_t a, uint64_t b) {
      return condition ? a : b;
    });
  case Opcode::ConvertF:
    return each.onDoubles<1>(identity);
  case Opcode::IntegerToFloat:
    return each.convertInteger();
  case Opcode::FloatToSigned:
    return each.onBits<1>([&](uint64_t a) {
      return toSigned(format.decode(a), instruction.resultType.bits);
    });
  case Opcode::CompareF:
    return each.onBits<2>([&](uint64_t a, uint64_t b) {
      return (instruction.value & relate(format.decode(a), format.decode(b))) !=
             0;
    });
  case Opcode::ToFp8:
    return each.onBits<2>([&](uint64_t low, uint64_t high) {
      return toFp8(toFloat(low), instruction.flag) |
             toFp8(toFloat(high), instruction.flag) << 8;
    });
  // These five are rounded correctly, which the hardware's are not.
  case Opcode::Exp2:
    return each.onDoubles<1>(
        [](double a) { return flushSubnormal(std::exp2(a)); });
  case Opcode::Reciprocal:
    return each.onDoubles<1>(
        [](double a) { return flushSubnormal(1 / flushSubnormal(a)); });
  case Opcode::Log2:
    return each.onDoubles<1>([](double a) { return std::log2(a); });
  case Opcode::Sqrt:
    return each.onDoubles<1>([](double a) { return std::sqrt(a); });
  case Opcode::Rsqrt:
    return each.onDoubles<1>([](double a) { return 1 / std::sqrt(a); });
  case Opcode::AbsF:
    return each.onBits<1>([&](uint64_t a) { return a & ~format.getSignBit(); });
  case Opcode::CopySign:
    return each.onBits<2>([sign = format.getSignBit()](uint64_t a, uint64_t b) {
      return (a & ~sign) | (b & sign);
    });
  case Opcode::NegF:
    return each.onFloats<1>(std::negate());
  case Opcode::MinNumF:
    return each.onFloats<2>(
        [&](auto a, auto b) { return getMinimum(a, b, instruction.flag); });
  case Opcode::MaxNumF:
    return each.onFloats<2>(
        [&](auto a, auto b) { return -getMinimum(-a, -b, instruction.flag); });
  case Opcode::SubF:
    return each.onFloats<2>(std::minus());
  case Opcode::DivF:
    return each.onFloats<2>(std::divides());
  case Opcode::AddF:
    return each.onFloats<2>(std::plus());
  case Opcode::MulF:
    return each.onFloats<2>(std::multiplies());
  case Opcode::Fma:
    return each.onFloats<3>(FusedMultiplyAdd());
  default:
    llvm_unreachable("not arithmetic");
  }
}
