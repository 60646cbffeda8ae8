//===- Loads.cpp - Filling a slot -----------------------------------------===//

#include "Loads.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hopper::warpThreads;

static void emitBox(Emitter &emit, CopyOp copy, Integer barrier) {
  SharedType tile = copy.getDestination().getType();
  int64_t slab = tile.getSlabColumns();
  int64_t slabRowBytes = slab * tile.getElementBytes();
  int64_t rows = tile.getRows() / (copy.getMulticast() ? 2 : 1);
  Value map =
      emit.frame.getTensorMap(copy.getSource(), rows, slab, tile.getSwizzle());

  Integer row = emit.getLowered(copy.getRow());
  Integer destination = emit.getLowered(copy.getDestination());
  if (copy.getMulticast()) {
    Integer half =
        emit(qthread::ReadOp::create(emit, qthread::Register::ClusterRank)) *
        rows;
    row = row + half;
    destination = destination + half * slabRowBytes;
  }
  constexpr uint32_t bothOfPair = 0b11;
  for (int64_t index = 0; index < tile.getColumns() / slab; ++index) {
    Integer column = emit.getLowered(copy.getColumn()) + index * slab;
    qthread::TmaLoadOp::create(
        emit, map, row, column, emit.getPlane(copy.getSource()),
        destination + index * tile.getRows() * slabRowBytes, barrier,
        copy.getMulticast() ? bothOfPair : 0, copy.getStream());
  }
}

/// Copies rows that are too unaligned for TMA.
static void emitUnaligned(Emitter &emit, CopyOp copy) {
  SharedType tile = copy.getDestination().getType();
  Value matrix = copy.getSource();
  int bytes = tile.getElementBytes();
  bool isAsync = copy.getAlignment() >= 4;
  int64_t piece = (isAsync ? copy.getAlignment() : 8) / bytes;
  int64_t piecesInRow = tile.getColumns() / piece;

  emit.emitLoop(
      emit.getLane(), tile.getRows() * piecesInRow, warpThreads,
      [&](Integer index) {
        Integer tileRow = index / piecesInRow;
        Integer tileColumn = index % piecesInRow * piece;
        Integer destination = emit.getSharedAddress(
            tile, emit.getLowered(copy.getDestination()), tileRow, tileColumn);
        Integer row = tileRow + emit.getLowered(copy.getRow());
        Integer first = tileColumn + emit.getLowered(copy.getColumn());
        Integer hasRow = row < emit.getExtent(matrix, 0);
        // A negative column compares as large, so it is outside too.
        Integer columns = emit.getExtent(matrix, 1);
        Integer start = emit.getGlobalAddress(matrix, row, first);

        if (isAsync) {
          Integer isInside = hasRow & (first < columns);
          Integer valid =
              isInside.select((columns - first).min(piece) * bytes, 0);
          qthread::CopyAsyncOp::create(
              emit, isInside.select(start, emit.frame.getAddress(matrix)),
              destination, valid, piece * bytes);
          return;
        }
        SmallVector<Value> elements;
        for (int64_t offset = 0; offset < piece; ++offset) {
          Integer isInside = hasRow & (first + offset < columns);
          elements.push_back(emit.loadOrZero(emit.getIntegerType(8 * bytes),
                                             start + offset * bytes, isInside));
        }
        qthread::StoreOp::create(emit, emit.pack(elements), destination);
      });
}

/// The stored block that holds `element` along `axis`, or the nearest one.
static Integer findBlock(Emitter &emit, Integer element, BlockAxis axis,
                         int64_t blocks) {
  if (axis.isWhole() || blocks == 1)
    return emit(0);
  Integer block = (element + axis.origin).max(0) / axis.size;
  if (!ShapedType::isDynamic(blocks))
    return block.min(blocks - 1);
  return block.min((emit(emit.frame.getRows()) + (axis.origin - 1)) /
                   axis.size);
}

static int64_t countValues(GatherOp gather) {
  SharedType tile = gather.getDestination().getType();
  return tile.getRows() * tile.getColumns();
}

static bool isTooNarrowForAsync(GatherOp gather) {
  return gather.getSource().getType().getElementBytes() < 4;
}

static void emitGatherOf(Emitter &emit, GatherOp gather, Integer index) {
  GlobalType matrix = gather.getSource().getType();
  Blocking blocking = gather.getBlock();
  int64_t entries = gather.getDestination().getType().getColumns();
  Integer row =
      index % entries * gather.getRowStep() + emit.getLowered(gather.getRow());
  Integer column = index / entries * gather.getColumnStep() +
                   emit.getLowered(gather.getColumn());

  if (Value order = gather.getOrder())
    row = emit.findColumn(gather.getSource(), order, row).first;
  unsigned rowAxis = blocking.columnMajor ? 1 : 0;
  row = findBlock(emit, row, blocking.rows, matrix.getShape()[rowAxis]);
  column =
      findBlock(emit, column, blocking.columns, matrix.getShape()[1 - rowAxis]);
  if (blocking.columnMajor)
    std::swap(row, column);
  Integer source = emit.getGlobalAddress(gather.getSource(), row, column);
  int bytes = matrix.getElementBytes();
  Integer destination =
      emit.getLowered(gather.getDestination()) + index * bytes;
  if (isTooNarrowForAsync(gather))
    qthread::StoreOp::create(
        emit,
        qthread::LoadOp::create(emit, emit.getIntegerType(8 * bytes), source),
        destination);
  else
    qthread::CopyAsyncOp::create(emit, source, destination, emit(bytes), bytes);
}

Loads::Loads(RingFillOp fill) {
  int64_t pieces = 0;
  for (Operation &load : *fill.getBody()) {
    if (auto gather = dyn_cast<GatherOp>(load)) {
      gathers.push_back(gather);
      pieces = std::max(pieces, countValues(gather));
    } else {
      (isTmaCopy(&load) ? boxes : copies).push_back(cast<CopyOp>(load));
    }
  }
  lanes = copies.empty()
              ? static_cast<int>(std::min<int64_t>(pieces, warpThreads))
              : warpThreads;
}

void Loads::emitBoxes(Emitter &emitter, Integer barrier) const {
  int64_t bytes = 0;
  for (CopyOp copy : boxes) {
    emitBox(emitter, copy, barrier);
    bytes += copy.getDestination().getType().getTileBytes();
  }
  qthread::BarrierArriveOp::create(emitter, barrier, bytes);
}

void Loads::emitPieces(Emitter &emitter, Integer barrier) const {
  for (GatherOp gather : gathers) {
    auto emitOne = [&](Integer index) { emitGatherOf(emitter, gather, index); };
    if (countValues(gather) == lanes)
      emitOne(emitter.getLane());
    else
      emitter.emitLoop(emitter.getLane(), countValues(gather), warpThreads,
                       emitOne);
  }
  for (CopyOp copy : copies)
    emitUnaligned(emitter, copy);

  if (copies.empty() && llvm::none_of(gathers, isTooNarrowForAsync)) {
    qthread::CopyAsyncArriveOp::create(emitter, barrier);
    return;
  }
  qthread::CopyAsyncWaitOp::create(emitter);
  if (!copies.empty())
    qthread::FenceOp::create(emitter, qthread::FenceKind::AsyncProxy);
  qthread::BarrierArriveOp::create(emitter, barrier);
}

void Loads::emit(Emitter &emitter, Integer barrier,
                 function_ref<void()> acquire) const {
  if (!boxes.empty()) {
    acquire();
    emitter.emitElected([&] { emitBoxes(emitter, barrier); });
  }
  // A lane that does not arrive must not wait: it could fall two phases behind.
  if (lanes > 0)
    emitIf(emitter, emitter.getLane() < lanes, [&] {
      acquire();
      emitPieces(emitter, barrier);
    });
}
