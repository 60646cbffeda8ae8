//===- Decode.cpp - Codes to a 16-bit register operand --------------------===//
//
// A register holds two neighbours in a row of the operand. In the weight they
// share a row too, and so their factors; in a transposed weight they share a
// column, and take the factors of two neighbouring rows.
//
//===----------------------------------------------------------------------===//

#include "Tables.h"
#include "WarpDecoder.h"
#include "qgemm/Transforms/FusionGroup.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static constexpr int side = FragmentOrder::side;
static constexpr int quadrantSide = FragmentOrder::quadrantSide;

/// The lanes that share a row.
static constexpr int quad = 4;

namespace {

class Decoder {
public:
  Decoder(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in);
  Value decode() {
    return strip.decode([&](const WarpDecoder::Register &source) {
      return decodeRegister(source);
    });
  }

private:
  Value decodeRegister(const WarpDecoder::Register &source);
  /// The values of integer codes, less their zero unless that is null.
  Value centerIntegers(CodePair codes, function_ref<Value()> getZero);

  /// The pair of a factor's values for one half of a square's rows.
  Value getFactor(Value factor, int square, int rowHalf);
  void loadSegments(Value factor, int64_t first, int64_t left, Integer row);
  Value loadFactor(Value factor, Integer segment, Integer row, int64_t first,
                   int distance);

  Emitter &emit;
  DecodeOp op;
  WarpDecoder strip;
  FloatType half;
  /// Factors are applied in `half`, and not in FP32.
  bool staysInHalf = true;
  DenseMap<std::tuple<Value, int64_t, int>, Value> factors;
};

} // namespace

static bool holdsCodes(Value factor) {
  return factor &&
         cast<SharedType>(factor.getType()).getElementType().isInteger();
}

Decoder::Decoder(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in)
    : emit(emit), op(op), strip(emit, op, in),
      half(cast<FloatType>(op.getType().getElementType())) {
  for (auto factor :
       {op.getZero(), op.getScale(), op.getOffset(), op.getOuter()})
    if (factor && !holdsCodes(factor) &&
        !holdsExactly(*findElementType(half),
                      *findElementType(factor.getType().getElementType())))
      staysInHalf = false;
}

/// The values for row `row + first` and the one `distance` below it, ready to
/// apply.
Value Decoder::loadFactor(Value factor, Integer segment, Integer row,
                          int64_t first, int distance) {
  auto tile = cast<SharedType>(factor.getType());
  Type type = tile.getElementType();
  int64_t step = op.getWeightShape()[0] / tile.getColumns();
  int places = holdsCodes(factor) ? op.getOrder().countZerosInByte() : 1;
  auto load = [&](int64_t below, int count) -> Value {
    Value bits = loadBits(
        emit, type, strip.locateFactor(factor, segment, row, below), count);
    if (places == 1)
      return bits;
    Integer shift = (row + below % places) % places * (8 / places);
    return arith::ShRUIOp::create(emit, bits,
                                  arith::TruncIOp::create(emit, type, shift));
  };
  Value bits = distance == 1 && step == 1 && places == 1
                   ? load(first, 2)
                   : emit.pack({load(first, 1), load(first + distance, 1)});

  if (holdsCodes(factor))
    return widenIntegers(emit, toCodePair(emit, bits, op.getCodeType()), half);
  if (!staysInHalf)
    return widenToF32(emit, bits, type);
  Value pair = type == half
                   ? bits
                   : widenFloats(emit, toCodePair(emit, bits, type), half);
  if (op.getShrink() == 0)
    return pair;
  return shiftPair(emit, pair,
                   getExponentGap(op.getCodeType(), half) -
                       static_cast<int>(op.getShrink()));
}

/// Loads a thread's two rows of `factor` at segment `first`, and perhaps at
/// more of the `left` segments from there.
void Decoder::loadSegments(Value factor, int64_t first, int64_t left,
                           Integer row) {
  // The lanes of a quad need the same values. Widening a byte takes long enough
  // that each does one segment for all.
  bool isWidened = cast<SharedType>(factor.getType()).getElementBytes() == 1 &&
                   (staysInHalf || holdsCodes(factor));
  int64_t count = isWidened ? std::min<int64_t>(left, quad) : 1;
  Integer lane = emit.getLane();
  Value own =
      loadFactor(factor, count > 1 ? lane % quad % count + first : emit(first),
                 row, 0, quadrantSide);
  for (int64_t index = 0; index < count; ++index) {
    Value both = own;
    if (count > 1) {
      Integer word = toWord(emit, own);
      both = toPair(
          emit,
          qthread::ShuffleOp::create(emit, word, lane / quad * quad + index),
          half);
    }
    for (auto [rowHalf, value] : llvm::enumerate(emit.unpack(both)))
      factors[{factor, first + index, rowHalf}] = emit.pack({value, value});
  }
}

Value Decoder::getFactor(Value factor, int square, int rowHalf) {
  auto [row, column] = strip.locateSquare(emit(square));
  if (op.getTransposed()) {
    int64_t columnStep =
        op.getWeightShape()[1] / cast<SharedType>(factor.getType()).getRows();
    Value &pair = factors[{factor, square, rowHalf}];
    if (!pair)
      pair =
          loadFactor(factor, column / columnStep, emit.getThreadColumn(),
                     op.getBegin() + square * side + rowHalf * quadrantSide, 1);
    return pair;
  }

  int64_t segment = strip.getSegment(factor, square);
  if (!factors.contains({factor, segment, rowHalf})) {
    int64_t left =
        strip.getSegment(factor, strip.countSquares() - 1) - segment + 1;
    loadSegments(factor, segment, left, row + emit.getLane() / quad);
  }
  return factors.lookup({factor, segment, rowHalf});
}

Value Decoder::centerIntegers(CodePair codes, function_ref<Value()> getZero) {
  Value value = widenIntegers(emit, codes, half);
  int bias = getIntegerBias(codes, half);
  Value zero = getZero();
  if (!zero)
    return bias == 0 ? value
                     : arith::SubFOp::create(emit, value,
                                             splatPair(emit, half, bias));
  // An integer zero carries a bias too, so one subtraction removes both.
  if (int excess = getIntegerBias({codes.word, 0, codes.type}, half) - bias)
    zero = arith::SubFOp::create(emit, zero, splatPair(emit, half, excess));
  return arith::SubFOp::create(emit, value, zero);
}

Value Decoder::decodeRegister(const WarpDecoder::Register &source) {
  auto get = [&](Value factor) {
    return getFactor(factor, source.square, source.rowHalf);
  };
  CodePair codes{source.word, source.shift, op.getCodeType()};
  Value zero = op.getZero();
  Value value;
  if (op.getTable()) {
    value = lookUp(emit, codes, emit.getLowered(op.getTable()), half);
  } else if (codes.type.isInteger()) {
    value = centerIntegers(codes, [&] {
      return holdsCodes(zero) ? get(std::exchange(zero, nullptr)) : nullptr;
    });
  } else {
    value = op.getShrink() == 0 ? widenFloats(emit, codes, half)
                                : placeFloats(emit, codes, half);
  }

  Type pair = value.getType();
  if (!staysInHalf)
    value = widenToF32(emit, value, half);
  if (zero)
    value = arith::SubFOp::create(emit, value, get(zero));
  Value scale = op.getScale() ? get(op.getScale()) : nullptr;
  Value offset = op.getOffset() ? get(op.getOffset()) : nullptr;
  if (scale && offset)
    value = math::FmaOp::create(emit, value, scale, offset);
  else if (scale)
    value = arith::MulFOp::create(emit, value, scale);
  else if (offset)
    value = arith::AddFOp::create(emit, value, offset);
  if (op.getOuter())
    value = arith::MulFOp::create(emit, value, get(op.getOuter()));
  if (!staysInHalf)
    value = arith::TruncFOp::create(emit, pair, value);
  if (op.getSaturate()) {
    double largest = getLargest(*findElementType(half));
    value =
        arith::MinimumFOp::create(emit, value, splatPair(emit, half, largest));
    value =
        arith::MaximumFOp::create(emit, value, splatPair(emit, half, -largest));
  }
  return toWord(emit, value);
}

static Value lowerDecode(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in) {
  if (op.isFolded())
    return decodeFolded(emit, op, in);
  if (op.getOrder().unitBits == 8)
    return decodeBytes(emit, op, in);
  return Decoder(emit, op, in).decode();
}

void qgemm::addDecodeLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerDecode);
}
