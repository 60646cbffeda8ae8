//===- Loads.cpp - Filling a slot -----------------------------------------===//

#include "Loads.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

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
        emit, map, row, column,
        destination + index * tile.getRows() * slabRowBytes, barrier,
        copy.getMulticast() ? bothOfPair : 0, copy.getStream());
  }
}

static Value loadByteOrZero(Emitter &emit, Value isInside, Value address) {
  Type byte = emit.getI8Type();
  auto branch =
      scf::IfOp::create(emit, byte, isInside, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(
      emit, qthread::LoadOp::create(emit, byte, address).getResult());
  emit.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(emit,
                       arith::ConstantIntOp::create(emit, byte, 0).getResult());
  return branch.getResult(0);
}

/// Copies bytes that are too unaligned for TMA.
static void emitUnaligned(Emitter &emit, CopyOp copy) {
  SharedType tile = copy.getDestination().getType();
  Value matrix = copy.getSource();
  bool isAsync = copy.getAlignment() >= 4;
  int64_t piece = isAsync ? copy.getAlignment() : 8;
  int64_t piecesInRow = tile.getColumns() / piece;

  emit.emitLoop(
      emit.getLane(), tile.getRows() * piecesInRow, warpThreads,
      [&](Integer index) {
        Integer tileRow = index / piecesInRow;
        Integer tileColumn = index % piecesInRow * piece;
        Integer destination = emit.getSharedAddress(
            tile, emit.getLowered(copy.getDestination()), tileRow, tileColumn);
        Integer row = tileRow + emit.getLowered(copy.getRow());
        Integer column = tileColumn + emit.getLowered(copy.getColumn());
        Integer source = emit.getGlobalAddress(matrix, row, column);
        // A negative column compares as large, so it is outside too.
        Integer hasRow = row < emit.getExtent(matrix, 0);
        Integer end = hasRow.select(emit.getExtent(matrix, 1), 0);

        if (isAsync) {
          Integer isInside = column < end;
          Integer bytes = isInside.select((end - column).min(piece), 0);
          qthread::CopyAsyncOp::create(
              emit, isInside.select(source, emit.frame.getAddress(matrix)),
              destination, bytes, piece);
          return;
        }
        SmallVector<Value> bytes;
        for (int64_t byte = 0; byte < piece; ++byte) {
          Integer isInside = column + byte < end;
          bytes.push_back(loadByteOrZero(emit, isInside, source + byte));
        }
        qthread::StoreOp::create(emit, emit.pack(bytes), destination);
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

static bool needsConversion(GatherOp gather) {
  return !gather.getSource().getType().getElementType().isF32();
}

static void emitGatherOf(Emitter &emit, GatherOp gather, Integer index) {
  GlobalType matrix = gather.getSource().getType();
  Blocking blocking = gather.getBlock();
  int64_t entries = gather.getDestination().getType().getColumns();
  Integer row =
      index % entries * gather.getRowStep() + emit.getLowered(gather.getRow());
  Integer column = index / entries * gather.getColumnStep() +
                   emit.getLowered(gather.getColumn());

  unsigned rowAxis = blocking.columnMajor ? 1 : 0;
  row = findBlock(emit, row, blocking.rows, matrix.getShape()[rowAxis]);
  column =
      findBlock(emit, column, blocking.columns, matrix.getShape()[1 - rowAxis]);
  if (blocking.columnMajor)
    std::swap(row, column);
  Integer source = emit.getGlobalAddress(gather.getSource(), row, column);
  Integer destination =
      emit.getLowered(gather.getDestination()) + index * sizeof(float);

  if (!needsConversion(gather)) {
    qthread::CopyAsyncOp::create(emit, source, destination, emit(sizeof(float)),
                                 sizeof(float));
    return;
  }
  Value narrow = qthread::LoadOp::create(emit, matrix.getElementType(), source);
  qthread::StoreOp::create(
      emit, arith::ExtFOp::create(emit, emit.getF32Type(), narrow),
      destination);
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

  if (copies.empty() && llvm::none_of(gathers, needsConversion)) {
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
