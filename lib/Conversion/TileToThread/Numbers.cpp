//===- Numbers.cpp - Narrow numbers, widened by bit operations ------------===//

#include "Numbers.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace qgemm;
using llvm::APFloat;

static constexpr int halfBits = 16;

/// The three inputs of `lop3`, from which its tables are computed.
static constexpr uint32_t first = 0xF0;
static constexpr uint32_t second = 0xCC;
static constexpr uint32_t third = 0xAA;

static int32_t inBothHalves(uint32_t bits) {
  return static_cast<int32_t>(bits | bits << halfBits);
}

static uint32_t getMask(int bits) {
  return llvm::maskTrailingOnes<uint32_t>(bits);
}

static int countFractionBits(Type type) {
  return static_cast<int>(cast<FloatType>(type).getFPMantissaWidth()) - 1;
}

static int getExponentBias(Type type) {
  return 1 - APFloat::semanticsMinExponent(
                 cast<FloatType>(type).getFloatSemantics());
}

/// `word` with its bit `from` moved to `to`.
static Integer moveBits(Integer word, int from, int to) {
  return from > to ? word / (1 << (from - to)) : word * (1 << (to - from));
}

Integer qgemm::maskAndFlip(Emitter &emit, Integer word, int32_t mask,
                           int32_t flip) {
  Integer masks = emit(mask);
  return emit(qthread::LogicOp::create(emit, word, masks, emit(flip),
                                       (first & second) ^ third));
}

Integer qgemm::maskAndJoin(Emitter &emit, Integer word, int32_t mask,
                           Integer others) {
  return emit(qthread::LogicOp::create(emit, word, emit(mask), others,
                                       (first & second) | third));
}

Integer qgemm::selectBits(Emitter &emit, Integer mask, Integer set,
                          Integer clear) {
  return emit(qthread::LogicOp::create(emit, set, clear, mask,
                                       (first & third) | (second & ~third)));
}

static Value maskHalves(Emitter &emit, Integer word, uint32_t mask,
                        uint32_t flip, FloatType half) {
  return toPair(emit,
                maskAndFlip(emit, word, inBothHalves(mask), inBothHalves(flip)),
                half);
}

Value qgemm::splatPair(Emitter &emit, FloatType type, double value) {
  return arith::ConstantOp::create(
      emit, DenseElementsAttr::get(VectorType::get(2, type),
                                   emit.getFloatAttr(type, value)));
}

Value qgemm::toPair(Emitter &emit, Value word, Type element) {
  return vector::BitCastOp::create(emit, VectorType::get(2, element),
                                   emit.pack(word));
}

Integer qgemm::toWord(Emitter &emit, Value pair) {
  return emit(
      emit.unpack(vector::BitCastOp::create(
                      emit, VectorType::get(1, emit.getI32Type()), pair))
          .front());
}

/// How far up a float's fraction the codes go. It holds several of the
/// narrowest ones, which then share a shift.
static int findPlace(CodePair codes, FloatType half) {
  int bits = static_cast<int>(codes.type.getIntOrFloatBitWidth());
  return bits < 4 ? codes.shift / bits % (countFractionBits(half) / bits) * bits
                  : 0;
}

int qgemm::getIntegerBias(CodePair codes, FloatType half) {
  auto type = cast<IntegerType>(codes.type);
  int bits = static_cast<int>(type.getWidth());
  int middle = 1 << (bits - 1);
  if (bits > countFractionBits(half))
    return type.isSigned() ? 0 : -middle;
  return (1 << (countFractionBits(half) - findPlace(codes, half))) +
         (type.isSigned() ? middle : 0);
}

// The float 2^fractionBits counts in ones, so a code in its fraction is added
// to it; a smaller power counts in ones from a higher bit. Flipping a signed
// code's top bit makes it unsigned.
Value qgemm::widenIntegers(Emitter &emit, CodePair codes, FloatType half) {
  auto type = cast<IntegerType>(codes.type);
  int bits = static_cast<int>(type.getWidth());
  int fraction = countFractionBits(half);
  int place = findPlace(codes, half);
  uint32_t counter = (getExponentBias(half) + fraction - place) << fraction;
  uint32_t top = 1U << (place + bits - 1);
  Integer word = moveBits(codes.word, codes.shift, place);
  if (bits <= fraction)
    return maskHalves(emit, word, getMask(bits) << place,
                      counter | (type.isSigned() ? top : 0), half);

  // A byte is one bit too long for bf16. That bit lands in the exponent, where
  // it makes 256 of 128: just what a sign bit takes away.
  Value low = maskHalves(emit, word, top - 1, counter, half);
  Value sign =
      maskHalves(emit, word, top, counter | (type.isSigned() ? 0 : top), half);
  return arith::SubFOp::create(emit, low, sign);
}

/// bf16 has the same exponents, but the least of them is a subnormal there.
static Value widenPowersOfTwo(Emitter &emit, CodePair codes, FloatType half) {
  int fraction = countFractionBits(half);
  Integer exponents = moveBits(codes.word, codes.shift, fraction) &
                      inBothHalves(getMask(8) << fraction);
  Type bits = emit.getI16Type();
  Value least = arith::ConstantOp::create(
      emit, DenseElementsAttr::get(VectorType::get(2, bits),
                                   static_cast<int16_t>(1 << (fraction - 1))));
  return arith::BitcastOp::create(
      emit, VectorType::get(2, half),
      arith::MaxUIOp::create(emit, toPair(emit, exponents, bits), least));
}

// With the binary points lined up, subnormals included, the value is off only
// by the difference of the exponents' biases.
Value qgemm::placeFloats(Emitter &emit, CodePair codes, FloatType half) {
  int bits = static_cast<int>(codes.type.getIntOrFloatBitWidth());
  int magnitudeAt = countFractionBits(half) - countFractionBits(codes.type);
  int signAt = halfBits - bits;
  uint32_t magnitude = getMask(bits - 1) << magnitudeAt;
  uint32_t sign = 1U << (halfBits - 1);

  if (bits > 4) {
    Integer signs =
        moveBits(codes.word, codes.shift, signAt) & inBothHalves(sign);
    Integer moved = moveBits(codes.word, codes.shift, magnitudeAt);
    return toPair(
        emit, maskAndJoin(emit, moved, inBothHalves(magnitude), signs), half);
  }

  // Two nibbles are spread at once, if the lower one's sign then misses the
  // upper one's magnitude.
  int apart = signAt - magnitudeAt >= bits ? bits : 2 * bits;
  int upper = codes.shift | apart;
  Integer magnitudes = moveBits(codes.word, upper, magnitudeAt);
  Integer signs = moveBits(codes.word, upper, signAt);
  Integer mask = emit(inBothHalves(magnitude | magnitude >> apart));
  Integer both = selectBits(emit, mask, magnitudes, signs);
  return toPair(
      emit, moveBits(both, codes.shift, upper) & inBothHalves(sign | magnitude),
      half);
}

int qgemm::getExponentGap(Type type, FloatType half) {
  return getExponentBias(half) - getExponentBias(type);
}

Value qgemm::shiftPair(Emitter &emit, Value pair, int exponent) {
  auto half =
      cast<FloatType>(cast<VectorType>(pair.getType()).getElementType());
  return arith::MulFOp::create(emit, pair,
                               splatPair(emit, half, std::ldexp(1, exponent)));
}

Value qgemm::widenFloats(Emitter &emit, CodePair codes, FloatType half) {
  if (codes.type == half)
    return toPair(emit, codes.word, half);
  if (isa<Float8E8M0FNUType>(codes.type))
    return widenPowersOfTwo(emit, codes, half);
  return shiftPair(emit, placeFloats(emit, codes, half),
                   getExponentGap(codes.type, half));
}

Value qgemm::loadBits(Emitter &emit, Type type, Value address, int count) {
  if (type.getIntOrFloatBitWidth() == 8)
    type = emit.getI8Type();
  return qthread::LoadOp::create(
      emit, count == 1 ? type : VectorType::get(count, type), address);
}

CodePair qgemm::toCodePair(Emitter &emit, Value bytes, Type type) {
  return {toWord(emit, arith::ExtUIOp::create(
                           emit, VectorType::get(2, emit.getI16Type()), bytes)),
          0, type};
}

Value qgemm::widenToF32(Emitter &emit, Value bits, Type type) {
  if (type.isF32())
    return bits;
  bool isPair = isa<VectorType>(bits.getType());
  Type single = emit.getF32Type();
  if (type.getIntOrFloatBitWidth() == halfBits)
    return arith::ExtFOp::create(
        emit, isPair ? VectorType::get(2, single) : single, bits);

  FloatType half = emit.getBF16Type();
  Value pair = widenFloats(
      emit, toCodePair(emit, isPair ? bits : emit.pack({bits, bits}), type),
      half);
  return widenToF32(emit, isPair ? pair : emit.unpack(pair).front(), half);
}
