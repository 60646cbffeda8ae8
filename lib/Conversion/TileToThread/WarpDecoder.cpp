//===- WarpDecoder.cpp - The squares of codes that one warp decodes -------===//

#include "WarpDecoder.h"

#include "Numbers.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static constexpr int side = FragmentOrder::side;
static constexpr int quadrantSide = FragmentOrder::quadrantSide;

WarpDecoder::WarpDecoder(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in)
    : emit(emit), op(op), in(in), order(op.getOrder()),
      squares(static_cast<int>(op.getType().getColumns() /
                               order.countSquareColumns())) {}

std::pair<Integer, Integer> WarpDecoder::locateSquare(Integer square) {
  Integer across = emit.getWarpRow() + in.getRow();
  Integer along = square * order.countSquareColumns() + op.getBegin();
  return op.getTransposed() ? std::pair(along, across)
                            : std::pair(across, along);
}

SmallVector<Value> WarpDecoder::loadMatrices(
    int total,
    function_ref<std::pair<Integer, Integer>(Integer, Integer, int)> locate) {
  SmallVector<Value> words;
  for (int done = 0; done < total; done = static_cast<int>(words.size())) {
    auto count =
        static_cast<int>(std::bit_floor(std::min<unsigned>(4, total - done)));
    Integer line = emit.getLane() % quadrantSide;
    auto [row, column] =
        locate(line, emit.getLane() / quadrantSide % count, done);
    Integer address = emit.getSharedAddress(op.getCodes().getType(),
                                            emit(in.getCodes()), row, column);
    words.append(emit.unpack(qthread::LoadMatrixOp::create(
        emit, VectorType::get(count, emit.getI32Type()), address,
        op.getTransposed())));
  }
  return words;
}

SmallVector<Value> WarpDecoder::loadWholeSquares() {
  int perSquare = order.countBrickMatrices();
  return loadMatrices(squares * perSquare, [&](Integer line, Integer index,
                                               int done) {
    Integer matrix = index % perSquare;
    auto [row, column] = locateSquare(index / perSquare + done / perSquare);
    if (op.isPacked()) {
      Integer bytes =
          column / order.countSquareColumns() * order.getBrickBytes() +
          matrix * FragmentOrder::matrixBytes + line * FragmentOrder::lineBytes;
      row = row / side;
      return std::pair(row, bytes / sizeof(int64_t));
    }
    // Load the quadrants in the order of the operand's registers.
    // Before 13.3, ptxas can hoist a move into a register that a wgmma is
    // still reading.
    Integer down = op.getTransposed() ? matrix / 2 : matrix % 2;
    Integer across = op.getTransposed() ? matrix % 2 : matrix / 2;
    row = row + down * quadrantSide + line;
    return std::pair(row, column + across * quadrantSide);
  });
}

/// The column of a line in a tile of packed words.
static Integer locateLine(Integer matrix, Integer line) {
  return (matrix * quadrantSide + line) *
         (FragmentOrder::lineBytes / sizeof(int64_t));
}

SmallVector<Value> WarpDecoder::loadStream(int first) {
  int end = static_cast<int>(op.getBegin()) / side + squares;
  Integer row = locateSquare(emit(0)).first / side;
  return loadMatrices(
      llvm::divideCeilSigned(end * order.getSquareBits(), order.unitBits) -
          first,
      [&](Integer line, Integer index, int done) {
        return std::pair(row, locateLine(index, line) +
                                  locateLine(emit(first + done), emit(0)));
      });
}

Integer WarpDecoder::funnel(Integer low, Integer high, Integer shift) {
  auto shiftDown = [&](Value word) {
    return emit(emit.createOrFold<arith::ShRUIOp>(word, shift));
  };
  Integer kept = shiftDown(emit(UINT16_MAX)) * 0x10001;
  Integer moved = shiftDown(low);
  Value rest = arith::ShLIOp::create(emit, high, emit(order.unitBits) - shift);
  return selectBits(emit, kept, moved, emit(rest));
}

// Transposed, the warps of a warpgroup take different squares of one brick, and
// so find their codes at different bits.
SmallVector<Value> WarpDecoder::loadSquaresOfBricks() {
  int bits = order.getSquareBits();
  int unit = order.unitBits;
  int needed = llvm::divideCeilSigned(bits, unit);
  int spanned =
      llvm::divideCeilSigned(bits + unit - std::gcd(bits, unit), unit);
  Integer start = locateSquare(emit(0)).second / side * bits;
  Integer last = (start + (bits - 1)) / unit;
  SmallVector<Value> loaded = loadMatrices(
      squares * spanned, [&](Integer line, Integer index, int done) {
        index = index + done % spanned;
        Integer row = locateSquare(index / spanned + done / spanned).first;
        Integer matrix = (start / unit + index % spanned).min(last);
        return std::pair(row / side, locateLine(matrix, line));
      });
  SmallVector<Value> words;
  for (int square = 0; square < squares; ++square)
    for (int index = 0; index < needed; ++index) {
      ArrayRef<Value> own = ArrayRef(loaded).slice(
          static_cast<size_t>(square) * spanned, spanned);
      words.push_back(funnel(emit(own[index]),
                             emit(own[std::min(index + 1, spanned - 1)]),
                             start % unit));
    }
  return words;
}

Value WarpDecoder::decode(function_ref<Value(const Register &)> decode) {
  // Where the first square's codes begin in `words`, and each next square's.
  int start = 0;
  int step = order.getSquareBits();
  SmallVector<Value> words;
  if (order.countBrickSquares() == 1) {
    words = loadWholeSquares();
  } else if (op.getTransposed()) {
    words = loadSquaresOfBricks();
    step = llvm::divideCeilSigned(step, order.unitBits) * order.unitBits;
  } else {
    int bit = static_cast<int>(op.getBegin()) / side * step;
    words = loadStream(bit / order.unitBits);
    start = bit % order.unitBits;
  }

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
      int bit = start + square * step + matrix * order.unitBits + shift;
      Register codes{emit(words[bit / order.unitBits]), bit % order.unitBits,
                     square, rowHalf};
      if (codes.shift + order.bits > order.unitBits) {
        codes.word = funnel(codes.word, emit(words[bit / order.unitBits + 1]),
                            emit(codes.shift));
        codes.shift = 0;
      }
      registers.push_back(decode(codes));
    }
  }
  return emit.pack(registers);
}

int64_t WarpDecoder::getSegment(Value factor, int square) {
  int64_t step =
      op.getWeightShape()[1] / cast<SharedType>(factor.getType()).getRows();
  return (op.getBegin() + square * order.countSquareColumns()) / step;
}

Integer WarpDecoder::locateFactor(Value factor, Integer segment, Integer row,
                                  int64_t below) {
  auto tile = cast<SharedType>(factor.getType());
  Integer start =
      emit.getSharedAddress(tile, emit.getLowered(factor), segment, emit(0));
  return Emitter::getEntryAddress(tile, start, row, below,
                                  op.getWeightShape()[0] / tile.getColumns());
}
