//===- Stores.cpp - Writing fragments to a matrix -------------------------===//

#include "Emitter.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// Rounds `values` to `type`, as one vector if there are several.
static Value round(Emitter &emit, ValueRange values, Type type) {
  Value wide = values.size() == 1 ? values.front() : emit.pack(values);
  if (type.isF32())
    return wide;
  if (values.size() > 1)
    type = VectorType::get(std::ssize(values), type);
  return arith::TruncFOp::create(emit, type, wide);
}

static void lowerStore(Emitter &emit, StoreOp op, StoreOp::Adaptor in) {
  if (!emit.frame.architecture.hasTma)
    emit.pinLane();
  Value matrix = op.getDestination();
  GlobalType type = op.getDestination().getType();
  bool transposed = op.getTransposed();
  // Neighbouring registers are neighbouring columns of the fragment.
  bool inPairs = !transposed && !op.getOrder() &&
                 type.getAlignment() > type.getElementBytes() &&
                 ShapedType::isStatic(type.getShape()[1]) &&
                 type.getShape()[1] % 2 == 0;
  size_t run = inPairs ? 2 : 1;

  Integer firstRow =
      (transposed ? emit.getThreadColumn() : emit.getThreadRow()) + in.getRow();
  Integer firstColumn =
      (transposed ? emit.getThreadRow() : emit.getThreadColumn()) +
      in.getColumn();
  Integer rowsLeft = (emit.getExtent(matrix, 0) - firstRow).max(0);
  // Each row's address comes from the last one's. Multiples of the stride would
  // be hoisted out of the loop over tiles, and take its registers.
  SmallVector<Integer> rows{
      emit.getGlobalAddress(matrix, firstRow, firstColumn)};
  Integer stride = emit(emit.frame.getRowStride(matrix));
  int64_t lastRow = 0;
  // By column, its distance in bytes from the first, and whether it exists.
  SmallVector<std::pair<Integer, Integer>> columns;

  SmallVector<Value> values = emit.unpack(in.getValue());
  for (size_t index = 0; index < values.size(); index += run) {
    RegisterPlace place(static_cast<int64_t>(index));
    int64_t row = transposed ? place.getColumn() : place.getRow();
    int64_t column = transposed ? place.getRow() : place.getColumn();
    size_t columnIndex = transposed ? place.half : place.slot / run;
    if (row > lastRow) {
      rows.push_back(rows.back() + stride * (row - lastRow));
      lastRow = row;
    }
    if (columnIndex == columns.size()) {
      auto [found, exists] =
          emit.findColumn(matrix, op.getOrder(), firstColumn + column);
      columns.emplace_back(
          (found - firstColumn).widenSigned() * type.getElementBytes(), exists);
    }
    Integer start = rows[transposed ? place.slot : place.half];
    auto [distance, exists] = columns[columnIndex];
    emitIf(emit, exists & (emit(row) < rowsLeft), [&] {
      Value rounded = round(emit, ArrayRef(values).slice(index, run),
                            type.getElementType());
      qthread::StoreOp::create(emit, rounded, start + distance);
    });
  }
}

static void writeMatrices(Emitter &emit, ArrayRef<Value> values,
                          SharedType tile, Integer base, Integer top,
                          bool transposed) {
  // The 8 x 8 matrices go down the warp's 16 rows, then on by 8 columns. Each
  // lane addresses one line of one of them.
  Integer lane = emit.getLane();
  Integer line = lane % 8;
  Integer matrixRow = lane / 8 % 2 * 8 + top;
  int64_t columns = 2 * std::ssize(values);
  for (int64_t first = 0; first < columns; first += 16) {
    int64_t width = std::min<int64_t>(16, columns - first);
    Integer matrixColumn = width == 16 ? lane / 16 * 8 + first : emit(first);
    Integer address =
        transposed
            ? emit.getSharedAddress(tile, base, matrixColumn + line, matrixRow)
            : emit.getSharedAddress(tile, base, matrixRow + line, matrixColumn);
    Value rounded =
        round(emit, values.slice(first / 2, width / 2), tile.getElementType());
    qthread::StoreMatrixOp::create(emit, rounded, address, transposed);
  }
}

static void writeElements(Emitter &emit, ArrayRef<Value> values,
                          SharedType tile, Integer base, Integer top,
                          bool transposed) {
  Integer row = emit.getLane() / 4 + top;
  Integer column = emit.getThreadColumn();
  for (size_t index = 0; index < values.size(); index += 2) {
    RegisterPlace place(static_cast<int64_t>(index));
    Value pair = round(emit, values.slice(index, 2), tile.getElementType());
    if (!transposed) {
      qthread::StoreOp::create(emit, pair,
                               emit.getSharedAddress(tile, base, row,
                                                     column + place.getColumn(),
                                                     place.getRow()));
      continue;
    }
    Integer across = row + place.getRow();
    for (auto [offset, value] : llvm::enumerate(emit.unpack(pair)))
      qthread::StoreOp::create(emit, value,
                               emit.getSharedAddress(tile, base,
                                                     column + offset, across,
                                                     place.getColumn()));
  }
}

/// Writes the warp's part of `values`, which are whole groups of 8 columns, to
/// the tile at `base`. Its first row is `top`.
static void writeTile(Emitter &emit, ArrayRef<Value> values, SharedType tile,
                      Integer base, Integer top, bool transposed) {
  (emit.frame.architecture.hasStoreMatrix ? writeMatrices : writeElements)(
      emit, values, tile, base, top, transposed);
}

/// The warp copies the `buffer` at `base` to `matrix`, 16 bytes at a time.
static void copyOut(Emitter &emit, SharedType buffer, Integer base,
                    Value matrix, Integer row, Integer column) {
  int64_t piece = 16 / buffer.getElementBytes();
  int64_t across = buffer.getColumns() / piece;
  auto type = VectorType::get(4, emit.getI32Type());
  int64_t pieces = buffer.getRows() * across;
  for (int64_t first = 0; first < pieces; first += hardware::warpThreads) {
    // Spare lanes repeat the last piece, and do not store it.
    Integer index = emit.getLane() + first;
    Integer exists = index < pieces;
    if (first + hardware::warpThreads > pieces)
      index = index.min(pieces - 1);
    Integer down = index / across;
    Integer left = index % across * piece;
    Value values = qthread::LoadOp::create(
        emit, type, emit.getSharedAddress(buffer, base, down, left));
    down = down + row;
    left = left + column;
    Integer address = emit.getGlobalAddress(matrix, down, left);
    exists = exists & (down < emit.getExtent(matrix, 0));
    emitIf(emit, exists & (left < emit.getExtent(matrix, 1)),
           [&] { qthread::StoreOp::create(emit, values, address); });
  }
}

static void storeBox(Emitter &emit, Value source, Value map, Value matrix,
                     Integer row, Integer column) {
  Value plane = emit.getPlane(matrix);
  if (matrix.getDefiningOp<ClipOp>()) {
    Integer end = row + clippedMapRows;
    plane = end.min(emit.getExtent(matrix, 0));
    row = end - plane;
  }
  qthread::TmaStoreOp::create(emit, source, map, row, column, plane);
}

static void lowerDeposit(Emitter &emit, DepositOp op, DepositOp::Adaptor in) {
  // Where TMA stores the tile, few addresses and little time are needed.
  if (llvm::none_of(op.getTile().getUsers(), llvm::IsaPred<WriteBackOp>))
    emit.pinLane();
  Integer top = emit.getWarpRow() + in.getFirst();
  writeTile(emit, emit.unpack(in.getValue()), op.getTile().getType(),
            emit(in.getTile()), top, op.getTransposed());
}

static void lowerStagedStore(Emitter &emit, StagedStoreOp op,
                             StagedStoreOp::Adaptor in) {
  bool byTma = emit.frame.architecture.hasTma;
  if (byTma)
    qthread::TmaWaitOp::create(emit, op.getPending());
  else
    emit.pinLane();
  qthread::SyncOp::create(emit, qthread::Scope::Warp);
  SmallVector<Value> values = emit.unpack(in.getValue());
  writeTile(emit, ArrayRef(values).slice(op.getFirst() / 2, op.getWidth() / 2),
            op.getBuffer().getType(), emit(in.getBuffer()), emit(0),
            op.getTransposed());
  if (byTma)
    qthread::FenceOp::create(emit, qthread::FenceKind::AsyncProxy);
  qthread::SyncOp::create(emit, qthread::Scope::Warp);

  Integer row = emit.getWarpRow();
  Integer column = emit(op.getFirst());
  if (op.getTransposed())
    std::swap(row, column);
  row = row + in.getRow();
  column = column + in.getColumn();
  SharedType buffer = op.getBuffer().getType();
  if (!byTma)
    return copyOut(emit, buffer, emit(in.getBuffer()), op.getDestination(), row,
                   column);
  Value map = emit.frame.getTensorMap(op.getDestination(), buffer.getRows(),
                                      buffer.getColumns(), buffer.getSwizzle());
  emit.emitElected([&] {
    storeBox(emit, in.getBuffer(), map, op.getDestination(), row, column);
    qthread::TmaCommitOp::create(emit);
  });
}

static void lowerWriteBack(Emitter &emit, WriteBackOp op,
                           WriteBackOp::Adaptor in) {
  SharedType tile = op.getTile().getType();
  int64_t slab = tile.getSlabColumns();
  int64_t rows = WriteBackOp::getPartRows(tile);
  int64_t down = tile.getRows() / rows;
  Value map = emit.frame.getTensorMap(op.getDestination(), rows, slab,
                                      tile.getSwizzle());
  auto emitPart = [&](Integer part) {
    Integer source =
        part * (rows * slab * tile.getElementBytes()) + in.getTile();
    Integer row = part % down * rows + in.getRow();
    Integer column = part / down * slab + in.getColumn();
    storeBox(emit, source, map, op.getDestination(), row, column);
  };
  emitIf(emit, emit.getWarpRow().equals(0), [&] {
    emit.emitElected([&] {
      for (int64_t index = 0; index < op.getCount(); ++index) {
        Integer part = emit(in.getFirst()) + index;
        emitIf(emit, part < WriteBackOp::countParts(tile),
               [&] { emitPart(part); });
      }
    });
  });
}

void qgemm::addStoreLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerStore, lowerStagedStore, lowerDeposit, lowerWriteBack);
}
