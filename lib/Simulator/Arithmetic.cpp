//===- Arithmetic.cpp - Scalar arithmetic in all 32 lanes -----------------===//

#include "Arithmetic.h"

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

/// An inactive lane may still hold the bits of some wider value.
static llvm::APInt toInteger(uint64_t bits, ScalarType type) {
  return {type.bits, bits, /*isSigned=*/false, /*implicitTrunc=*/true};
}

static APFloat decode(uint64_t bits, ScalarType type) {
  return {getSemantics(type), toInteger(bits, type)};
}

/// The GPU makes only one NaN: every bit but the sign.
static uint64_t getNan(int bits) { return llvm::maxIntN(bits); }

static uint64_t encode(const APFloat &value) {
  llvm::APInt bits = value.bitcastToAPInt();
  return value.isNaN() ? getNan(static_cast<int>(bits.getBitWidth()))
                       : bits.getZExtValue();
}

static uint64_t encode(float value) {
  return std::isnan(value) ? getNan(32) : std::bit_cast<uint32_t>(value);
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

  /// `function` takes floats where they are exact, being far faster, and
  /// otherwise `APFloat`s.
  template <size_t Arity, typename Function>
  Lanes onFloats(Function function) const {
    ScalarType type = instruction.operandType;
    if (type.kind == ScalarType::Kind::F32)
      return onBits<Arity>([&](auto... operand) {
        return encode(function(toFloat(operand)...));
      });
    return onBits<Arity>([&](auto... operand) {
      return encode(function(decode(operand, type)...));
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
  APFloat operator()(APFloat a, const APFloat &b, const APFloat &c) const {
    a.fusedMultiplyAdd(b, c, APFloat::rmNearestTiesToEven);
    return a;
  }
};

} // namespace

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

  switch (instruction.opcode) {
  case Opcode::Constant:
    return each.onBits<0>([&] { return instruction.value; });
  case Opcode::Copy:
    return each.onBits<1>(identity);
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
    return each.onBits<1>([&](uint64_t bits) {
      APFloat value = decode(bits, instruction.operandType);
      bool inexact = false;
      value.convert(getSemantics(instruction.resultType),
                    APFloat::rmNearestTiesToEven, &inexact);
      return encode(value);
    });
  case Opcode::IntegerToFloat:
    return each.onBits<1>([&](uint64_t bits) {
      APFloat value(getSemantics(instruction.resultType));
      value.convertFromAPInt(toInteger(bits, instruction.operandType),
                             instruction.flag, APFloat::rmNearestTiesToEven);
      return encode(value);
    });
  case Opcode::MinNumF:
  case Opcode::MaxNumF:
    return each.onBits<2>([&](uint64_t a, uint64_t b) {
      auto choose = instruction.opcode == Opcode::MinNumF ? llvm::minimumnum
                                                          : llvm::maximumnum;
      return encode(choose(decode(a, instruction.operandType),
                           decode(b, instruction.operandType)));
    });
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
