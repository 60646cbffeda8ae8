//===- DecodeBytes.cpp - 4-bit integers to int8 or e4m3 -------------------===//
//
// A register holds four neighbours in a row, and one 32-bit instruction serves
// them all. Each byte carries a bias that keeps it positive, so that none
// borrows from the next.
//
//===----------------------------------------------------------------------===//

#include "Numbers.h"
#include "WarpDecoder.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static constexpr uint32_t signBit = 0x80;

namespace {

class ByteDecoder {
public:
  ByteDecoder(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in)
      : emit(emit), op(op), strip(emit, op, in),
        codeBias(op.getCodeType().isSignedInteger() ? 8 : 0) {}

  Value decode() {
    return strip.decode([&](const WarpDecoder::Register &codes) {
      return decodeRegister(codes);
    });
  }

private:
  Value decodeRegister(const WarpDecoder::Register &codes);
  Integer toInt8(Integer biased, const WarpDecoder::Register &codes);
  Integer toE4M3(Integer biased, const WarpDecoder::Register &codes);

  /// The byte of `factor` that applies to `codes`, or `absent`.
  Integer getFactor(Value factor, const WarpDecoder::Register &codes,
                    int absent);
  /// The zero point, plus `codeBias`.
  Integer getZero(const WarpDecoder::Register &codes) {
    return (getFactor(op.getZero(), codes, 0) & 0xF) ^ codeBias;
  }

  Emitter &emit;
  DecodeOp op;
  WarpDecoder strip;
  /// Flipping a signed code's top bit adds this.
  uint32_t codeBias;
  DenseMap<std::tuple<Value, int64_t, int>, Value> factors;
};

} // namespace

Integer ByteDecoder::getFactor(Value factor, const WarpDecoder::Register &codes,
                               int absent) {
  if (!factor)
    return emit(absent);
  int64_t segment = strip.getSegment(factor, codes.square);
  Value &known = factors[{factor, segment, codes.rowHalf}];
  if (!known) {
    Integer row = strip.locateSquare(emit(0)).first + emit.getLane() / 4;
    Integer address = strip.locateFactor(factor, emit(segment), row,
                                         int64_t{codes.rowHalf} *
                                             FragmentOrder::quadrantSide);
    known = arith::ExtUIOp::create(
        emit, emit.getI32Type(),
        qthread::LoadOp::create(emit, emit.getI8Type(), address));
  }
  return emit(known);
}

Integer ByteDecoder::toInt8(Integer biased,
                            const WarpDecoder::Register &codes) {
  Integer scale = getFactor(op.getScale(), codes, 1);
  Integer offset = getFactor(op.getOffset(), codes, 0) ^ signBit;
  Integer addend = (offset - getZero(codes) * scale) * inEachByte(1);
  return (biased * scale + addend) ^ inEachByte(signBit);
}

// e4m3's first 16 codes count in steps of 2^-9, so a sign and a magnitude are
// all that it takes.
Integer ByteDecoder::toE4M3(Integer biased,
                            const WarpDecoder::Register &codes) {
  uint32_t bias = codeBias;
  if (op.getZero()) {
    bias = 16;
    biased = biased + (emit(bias) - getZero(codes)) * inEachByte(1);
  }
  Integer isNegative =
      maskAndFlip(emit, biased / bias, inEachByte(1), inEachByte(1));
  Integer flips = isNegative * (signBit | (2 * bias - 1));
  return (biased ^ inEachByte(bias) ^ flips) + isNegative;
}

Value ByteDecoder::decodeRegister(const WarpDecoder::Register &codes) {
  Integer biased = maskAndFlip(emit, codes.word / (1 << codes.shift),
                               inEachByte(0xF), inEachByte(codeBias));
  if (codeBias == 0 && !op.getZero() && !op.getScale() && !op.getOffset())
    return biased;
  return op.getType().getElementType().isInteger() ? toInt8(biased, codes)
                                                   : toE4M3(biased, codes);
}

Value qgemm::decodeBytes(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in) {
  return ByteDecoder(emit, op, in).decode();
}
