//===- Encode.cpp - FP32 values to narrow codes ---------------------------===//

#include "Encode.h"

#include "Numbers.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <bit>

using namespace mlir;
using namespace qgemm;

/// Floats this large count in ones, so adding it rounds to an integer, which
/// the low bits then hold.
static constexpr float counter = 0x1.8p23F;

// Adding a power of two rounds a magnitude to its type's precision, and leaves
// its steps in the low bits. They carry into the exponent just as a code's do.
static Integer encodeFp8(Emitter &emit, Value value, FloatType type) {
  constexpr int fractionBits = 23;
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  int dropped = fractionBits + 1 - static_cast<int>(type.getFPMantissaWidth());
  auto leastNormal = std::bit_cast<int32_t>(
      APFloat::getSmallestNormalized(semantics).convertToFloat());
  Value magnitude = math::AbsFOp::create(emit, value);
  magnitude = arith::MinNumFOp::create(
      emit, magnitude,
      emit.getReal(APFloat::getLargest(semantics).convertToFloat()));
  Integer power = (emit.toBits(magnitude) & 0x7F800000).max(leastNormal);
  Integer rounder = power + (dropped << fractionBits);
  Integer code = emit.toBits(arith::AddFOp::create(emit, magnitude,
                                                   emit.fromBits(rounder))) -
                 rounder;
  code = code + (power - leastNormal) / (1 << dropped);
  code = code | (emit.toBits(value) / (1 << 24) & 0x80);
  Value isNumber =
      arith::CmpFOp::create(emit, arith::CmpFPredicate::ORD, value, value);
  return emit(isNumber).select(code, 0x7F);
}

static Integer toFp8Pair(Emitter &emit, Value low, Value high, Type type) {
  if (emit.frame.architecture.hasFp8)
    return emit(qthread::ToFp8Op::create(emit, low, high, type));
  Integer pair = encodeFp8(emit, high, cast<FloatType>(type)) * 256;
  pair = pair + encodeFp8(emit, low, cast<FloatType>(type));
  return emit(arith::TruncIOp::create(emit, emit.getI16Type(), pair));
}

Value qgemm::encodeE4M3(Emitter &emit, Value value) {
  return arith::TruncIOp::create(
      emit, emit.getI8Type(),
      toFp8Pair(emit, value, value, emit.getType<Float8E4M3FNType>()));
}

Value qgemm::encodeInt8(Emitter &emit, Value value, bool tiesAway) {
  value = arith::MaxNumFOp::create(emit, value, emit.getReal(-128));
  value = arith::MinNumFOp::create(emit, value, emit.getReal(127));
  Value integer;
  if (tiesAway) {
    // A whole half would also lift the float just below one.
    Value nudge =
        math::CopySignOp::create(emit, emit.getReal(0x1.fffffep-2F), value);
    integer = arith::FPToSIOp::create(
        emit, emit.getI32Type(), arith::AddFOp::create(emit, value, nudge));
  } else {
    integer =
        emit.toBits(arith::AddFOp::create(emit, value, emit.getReal(counter)));
  }
  return arith::TruncIOp::create(emit, emit.getI8Type(), integer);
}

// No target can convert to e2m1. A magnitude's code is the least of three
// lines, rounded.
static Value encodeE2M1(Emitter &emit, ArrayRef<Value> values) {
  Integer word = emit(0);
  uint32_t counters = 0;
  for (Value value : llvm::reverse(values)) {
    Value magnitude = math::AbsFOp::create(emit, value);
    magnitude = arith::MinNumFOp::create(emit, magnitude, emit.getReal(6));
    auto line = [&](float slope, float start) {
      Value factor = emit.getReal(slope);
      return emit.toBits(math::FmaOp::create(emit, magnitude, factor,
                                             emit.getReal(counter + start)));
    };
    Integer code = line(2, 0);
    code = code.min(line(1, 2));
    code = code.min(line(0.5, 4));
    word = word * 2;
    word = (word | emit.toBits(value) / int64_t{0x80000000}) * 8 + code;
    counters = counters * 16 + std::bit_cast<uint32_t>(counter);
  }
  return word - static_cast<int32_t>(counters);
}

static Value encodeWord(Emitter &emit, ArrayRef<Value> values, Type type,
                        bool tiesAway) {
  if (type.isF32())
    return emit.toBits(values.front());
  if (isa<Float4E2M1FNType>(type))
    return encodeE2M1(emit, values);
  if (type.isInteger())
    return toWord(emit, emit.pack(llvm::map_to_vector(values, [&](Value value) {
      return encodeInt8(emit, value, tiesAway);
    })));
  if (values.size() == 2)
    return toWord(emit, arith::TruncFOp::create(emit, VectorType::get(2, type),
                                                emit.pack(values)));
  return toWord(emit, emit.pack({toFp8Pair(emit, values[0], values[1], type),
                                 toFp8Pair(emit, values[2], values[3], type)}));
}

SmallVector<Value> qgemm::encodeWords(Emitter &emit, ArrayRef<Value> values,
                                      Type type, bool tiesAway) {
  size_t perWord = 32 / type.getIntOrFloatBitWidth();
  SmallVector<Value> words;
  for (size_t first = 0; first < values.size(); first += perWord)
    words.push_back(
        encodeWord(emit, values.slice(first, perWord), type, tiesAway));
  return words;
}

SmallVector<Value> qgemm::widenWords(Emitter &emit, ArrayRef<Value> words,
                                     Type type) {
  SmallVector<Value> values;
  for (Value word : words) {
    if (type.isF32())
      values.push_back(emit.fromBits(word));
    else if (type.isBF16())
      values.append({emit.fromBits(emit(word) * 0x10000),
                     emit.fromBits(emit(word) & -0x10000)});
    else
      values.append(
          emit.unpack(widenToF32(emit, toPair(emit, word, type), type)));
  }
  return values;
}
