//===- WarpDecoder.cpp - The squares of codes that one warp decodes -------===//

#include "WarpDecoder.h"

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

/// Each thread's word of each matrix of each square, in that order.
SmallVector<Value> WarpDecoder::loadMatrices() {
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
      Integer bytes =
          column / order.countSquareColumns() * order.getSquareBytes() +
          matrix * FragmentOrder::matrixBytes + line * FragmentOrder::lineBytes;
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

Value WarpDecoder::decode(function_ref<Value(const Register &)> decode) {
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
          decode({emit(words[square * order.countMatrices() + matrix]), shift,
                  square, rowHalf}));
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
