//===- Inputs.cpp - Reading an epilogue's operands ------------------------===//

#include "Emitter.h"
#include "Encode.h"
#include "Numbers.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static Value lowerFetch(Emitter &emit, FetchOp op, FetchOp::Adaptor in) {
  Type element = op.getSource().getType().getElementType();
  Integer address = emit.getGlobalAddress(op.getSource(), emit(in.getRow()),
                                          emit(in.getColumn()));
  if (!element.isInteger())
    return widenToF32(emit, loadBits(emit, element, address, 1), element);
  Integer value = emit(qthread::LoadOp::create(emit, element, address));
  if (element.isInteger(32))
    return value;
  return arith::TruncIOp::create(emit, op.getType(),
                                 value.max(INT32_MIN).min(INT32_MAX));
}

/// Gives each lane of a quad its own word of what each of the four has.
static void transposeInQuad(Emitter &emit, MutableArrayRef<Value> words) {
  for (int distance : {1, 2}) {
    Integer isUpper = (emit.getLane() & distance).differsFrom(0);
    for (int index : {0, 3 - distance}) {
      Value &low = words[index];
      Value &high = words[index + distance];
      Integer sent = isUpper.select(emit(low), high);
      Integer got = emit(
          qthread::ShuffleOp::create(emit, sent, emit.getLane() ^ distance));
      low = isUpper.select(got, low);
      high = isUpper.select(emit(high), got);
    }
  }
}

/// L1 takes a cycle for each row that a load meets, however little it reads of
/// that. So each lane loads 16 bytes, and a quad then shares them out.
static Value loadByQuads(Emitter &emit, LoadOp op, LoadOp::Adaptor in) {
  constexpr int64_t piece = 8;
  Value matrix = op.getSource();
  Integer firstRow = emit.getThreadRow() + in.getRow();
  Integer firstColumn = emit.getLane() % 4 * piece + in.getColumn();
  SmallVector<Value> words;
  for (int64_t first = 0; first < op.getType().getColumns();
       first += 4 * piece) {
    std::array<SmallVector<Value>, 2> halves;
    for (auto [half, loaded] : llvm::enumerate(halves)) {
      Integer row = firstRow + 8 * half;
      row = row.min(emit.getExtent(matrix, 0) - 1);
      Integer column = op.getInside()
                           ? firstColumn
                           : (firstColumn + first).min(op.getWidth() - piece);
      Integer address = emit.getGlobalAddress(matrix, row, column) +
                        2 * (op.getFirst() + (op.getInside() ? first : 0));
      loaded = emit.unpack(qthread::LoadOp::create(
          emit, VectorType::get(4, emit.getI32Type()), address));
      transposeInQuad(emit, loaded);
    }
    for (auto [upper, lower] : llvm::zip_equal(halves[0], halves[1]))
      words.append({upper, lower});
  }
  return emit.pack(
      widenWords(emit, words, op.getSource().getType().getElementType()));
}

/// Loaded one by one, the values of a transposed fragment would take a register
/// each. So two lanes load two columns of a row each, and trade halves.
static Value loadByPairs(Emitter &emit, LoadOp op, LoadOp::Adaptor in) {
  constexpr int half = 1 << 16;
  Value matrix = op.getSource();
  Integer tall = emit.getThreadRow();
  Integer isOdd = (tall % 2).differsFrom(0);
  Integer firstRow = emit.getThreadColumn() + in.getRow();
  firstRow = firstRow + tall % 2;
  Integer column = (tall & -2) + in.getColumn();
  SmallVector<Value> words;
  for (int64_t first = 0; first < op.getType().getColumns(); first += 8) {
    Integer row = firstRow + first;
    Integer address = emit.getGlobalAddress(
        matrix, row.min(emit.getExtent(matrix, 0) - 1), column);
    for (int64_t distance : {0, 8}) {
      Integer own = emit(qthread::LoadOp::create(
          emit, emit.getI32Type(), address + 2 * (op.getFirst() + distance)));
      Integer other =
          emit(qthread::ShuffleOp::create(emit, own, emit.getLane() ^ 4));
      Integer ofOdd = own & -half;
      ofOdd = ofOdd | other / half;
      Integer ofEven = own % half;
      words.push_back(isOdd.select(ofOdd, ofEven | other * half));
    }
  }
  return emit.pack(
      widenWords(emit, words, op.getSource().getType().getElementType()));
}

/// Whether a full fragment of 16-bit values can be read so many at a time.
static bool hasPieces(LoadOp op, int64_t length) {
  GlobalType matrix = op.getSource().getType();
  return op.getType().isFull() && matrix.getElementBytes() == 2 &&
         matrix.getAlignment() >= 2 * length && op.getWidth() % length == 0 &&
         op.getFirst() % length == 0;
}

static Value lowerLoad(Emitter &emit, LoadOp op, LoadOp::Adaptor in) {
  emit.pinLane();
  if (!op.getTransposed() && hasPieces(op, 8) &&
      op.getType().getColumns() % 32 == 0)
    return loadByQuads(emit, op, in);
  if (op.getTransposed() && hasPieces(op, 2) && op.getInside())
    return loadByPairs(emit, op, in);
  FragmentType type = op.getType();
  GlobalType matrix = op.getSource().getType();
  int64_t bytes = matrix.getElementBytes();
  int64_t width = op.getWidth();
  bool transposed = op.getTransposed();
  // Neighbouring registers are neighbouring columns of the fragment.
  bool inPairs = !transposed && type.getColumns() > 1 &&
                 matrix.getAlignment() > bytes && width % 2 == 0 &&
                 op.getFirst() % 2 == 0;
  int run = inPairs ? 2 : 1;

  Integer firstRow = type.getRows() > 1 ? emit.getThreadRow() : emit(0);
  Integer firstColumn =
      type.getColumns() > 1 ? emit.getThreadColumn() : emit(0);
  if (transposed)
    std::swap(firstRow, firstColumn);
  firstRow = firstRow + in.getRow();
  firstColumn = firstColumn + in.getColumn();
  Integer lastRow = emit.getExtent(op.getSource(), 0) - 1;

  SmallVector<Value> values;
  for (int64_t index = 0; index < getRegisterType(type).getNumElements();
       index += run) {
    // The register of a full fragment that has this row or column.
    int64_t twin =
        type.getColumns() == 1 ? 2 * index : index / 2 * 4 + index % 2;
    RegisterPlace place(type.isFull() ? index : twin);
    Integer row = firstRow + (transposed ? place.getColumn() : place.getRow());
    int64_t distance = transposed ? place.getRow() : place.getColumn();
    Integer column = firstColumn;
    if (!op.getInside())
      column = (column + std::exchange(distance, 0)).max(0).min(width - run);
    Integer address =
        emit.getGlobalAddress(op.getSource(), row.min(lastRow), column) +
        (op.getFirst() + distance) * bytes;
    Type element = matrix.getElementType();
    Value reals =
        widenToF32(emit, loadBits(emit, element, address, run), element);
    values.append(inPairs ? emit.unpack(reals) : SmallVector<Value>{reals});
  }
  return emit.pack(values);
}

void qgemm::addInputLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerFetch, lowerLoad);
}
