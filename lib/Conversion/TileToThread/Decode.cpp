//===- Decode.cpp - Codes to the register operand of a wgmma --------------===//
//
// A warp decodes a strip of squares, four registers to a square. A register
// holds two neighbours in a row of the operand. In the weight they share a row
// too, and so their factors; in a transposed weight they share a column, and
// take the factors of two neighbouring rows.
//
//===----------------------------------------------------------------------===//

#include "Numbers.h"
#include "qgemm/Layout/FragmentOrder.h"
#include "qgemm/Transforms/Product.h"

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
  Value decode();

private:
  SmallVector<Value> loadMatrices();
  Value decodeRegister(Integer word, int shift, int square, int rowHalf);

  /// The pair of a factor's values for one half of a square's rows.
  Value getFactor(Value factor, int square, int rowHalf);
  void loadSegments(Value factor, int64_t first, int64_t left, Integer row);
  Value loadFactor(Value factor, Integer segment, Integer row, int64_t first,
                   int distance);

  /// The first row and column in the weight of a square of the strip.
  std::pair<Integer, Integer> locateSquare(Integer square);

  Emitter &emit;
  DecodeOp op;
  DecodeOp::Adaptor in;
  FragmentOrder order;
  FloatType half;
  int squares;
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
    : emit(emit), op(op), in(in), order{op.getCodeBits()},
      half(cast<FloatType>(op.getType().getElementType())),
      squares(static_cast<int>(op.getType().getColumns() / side)) {
  for (auto factor :
       {op.getZero(), op.getScale(), op.getOffset(), op.getOuter()})
    if (factor && !holdsCodes(factor) &&
        !holdsExactly(*findElementType(half),
                      *findElementType(factor.getType().getElementType())))
      staysInHalf = false;
}

std::pair<Integer, Integer> Decoder::locateSquare(Integer square) {
  Integer across = emit.getWarpRow() + in.getRow();
  Integer along = square * side + op.getBegin();
  return op.getTransposed() ? std::pair(along, across)
                            : std::pair(across, along);
}

/// Each thread's word of each matrix of each square, in that order.
SmallVector<Value> Decoder::loadMatrices() {
  SharedType tile = op.getCodes().getType();
  int perSquare = order.countMatrices();
  int total = squares * perSquare;
  SmallVector<Value> words;
  while (std::ssize(words) < total) {
    auto count = static_cast<int>(
        std::bit_floor(std::min<size_t>(4, total - words.size())));
    Integer line = emit.getLane() % quadrantSide;
    Integer index = emit.getLane() / quadrantSide % count;
    Integer matrix = index % perSquare;
    auto [row, column] =
        locateSquare(index / perSquare + words.size() / perSquare);
    if (op.isPacked()) {
      Integer bytes = column / side * order.getSquareBytes() +
                      matrix * FragmentOrder::matrixBytes +
                      line * FragmentOrder::lineBytes;
      row = row / side;
      column = bytes / tile.getElementBytes();
    } else {
      // Load the quadrants in the order of the operand's registers.
      // Before 13.3, ptxas can hoist a move into a register that a wgmma is
      // still reading.
      Integer down = op.getTransposed() ? matrix / 2 : matrix % 2;
      Integer across = op.getTransposed() ? matrix % 2 : matrix / 2;
      row = row + down * quadrantSide + line;
      column = column + across * quadrantSide;
    }
    Integer address =
        emit.getSharedAddress(tile, emit(in.getCodes()), row, column);
    words.append(emit.unpack(qthread::LoadMatrixOp::create(
        emit, VectorType::get(count, emit.getI32Type()), address,
        op.getTransposed())));
  }
  return words;
}

/// The values for row `row + first` and the one `distance` below it, ready to
/// apply.
Value Decoder::loadFactor(Value factor, Integer segment, Integer row,
                          int64_t first, int distance) {
  auto tile = cast<SharedType>(factor.getType());
  Type type = tile.getElementType();
  int64_t step = op.getWeightShape()[0] / tile.getColumns();
  Integer start =
      emit.getSharedAddress(tile, emit.getLowered(factor), segment, emit(0));
  auto load = [&](int64_t below, int count) {
    return loadBits(emit, type,
                    Emitter::getEntryAddress(tile, start, row, below, step),
                    count);
  };
  Value bits = distance == 1 && step == 1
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
  auto tile = cast<SharedType>(factor.getType());
  int64_t columnStep = op.getWeightShape()[1] / tile.getRows();
  auto [row, column] = locateSquare(emit(square));
  if (op.getTransposed()) {
    Value &pair = factors[{factor, square, rowHalf}];
    if (!pair)
      pair =
          loadFactor(factor, column / columnStep, emit.getThreadColumn(),
                     op.getBegin() + square * side + rowHalf * quadrantSide, 1);
    return pair;
  }

  int64_t segment = (op.getBegin() + square * side) / columnStep;
  if (!factors.contains({factor, segment, rowHalf})) {
    int64_t left =
        (op.getBegin() + squares * side - 1) / columnStep - segment + 1;
    loadSegments(factor, segment, left, row + emit.getLane() / quad);
  }
  return factors.lookup({factor, segment, rowHalf});
}

Value Decoder::decodeRegister(Integer word, int shift, int square,
                              int rowHalf) {
  auto get = [&](Value factor) { return getFactor(factor, square, rowHalf); };
  CodePair codes{word, shift, op.getCodeType()};
  Value zero = op.getZero();
  Value value;
  if (auto integer = dyn_cast<IntegerType>(codes.type)) {
    value = widenIntegers(emit, codes, half);
    // An integer zero carries the same bias, so one subtraction removes both.
    if (holdsCodes(zero))
      value =
          arith::SubFOp::create(emit, value, get(std::exchange(zero, nullptr)));
    else if (int bias = getIntegerBias(integer, half))
      value = arith::SubFOp::create(emit, value, splatPair(emit, half, bias));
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
  return toWord(emit, value);
}

Value Decoder::decode() {
  SmallVector<Value> words = loadMatrices();
  SmallVector<Value> registers;
  for (int square = 0; square < squares; ++square) {
    // The operand's quadrants go down first, then along K.
    for (int quadrant = 0; quadrant < 4; ++quadrant) {
      int rowHalf = quadrant % 2;
      int columnHalf = quadrant / 2;
      if (op.getTransposed())
        std::swap(rowHalf, columnHalf);
      auto [matrix, shift] = order.locateQuadrant(rowHalf, columnHalf);
      if (!op.isPacked())
        matrix = quadrant;
      registers.push_back(
          decodeRegister(emit(words[square * order.countMatrices() + matrix]),
                         shift, square, rowHalf));
    }
  }
  return emit.pack(registers);
}

static Value lowerDecode(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in) {
  return Decoder(emit, op, in).decode();
}

void qgemm::addDecodeLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerDecode);
}
