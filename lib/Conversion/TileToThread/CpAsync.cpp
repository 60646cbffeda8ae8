//===- CpAsync.cpp - Loads that threads make themselves -------------------===//

#include "CpAsync.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static constexpr int widestPiece = 16;

/// Starts copying `bytes` from `source`, which is at `column` of `matrix`.
static void startPiece(Emitter &emit, TypedValue<GlobalType> matrix,
                       Integer source, Integer hasRow, Integer column,
                       Integer destination, int bytes) {
  int element = matrix.getType().getElementBytes();
  // A negative column compares as large, so it is outside too.
  Integer columns = emit.getExtent(matrix, 1);
  Integer isInside = hasRow & (column < columns);
  int64_t extent = matrix.getType().getShape()[1];
  // ptxas makes a predicate of a choice between all and nothing.
  Integer valid =
      ShapedType::isStatic(extent) && extent % (bytes / element) == 0
          ? emit(bytes)
          : (columns - column).min(bytes / element) * element;
  qthread::CopyAsyncOp::create(emit, source, destination,
                               isInside.select(valid, 0), bytes);
}

/// The row of the source that `row` of M takes, of a copy with tokens.
static Integer loadToken(Emitter &emit, CopyOp copy, Integer row) {
  int64_t topK = copy.getTokens().getType().getShape()[1];
  Integer last = emit(emit.frame.getRows()) - 1;
  row = row.min(last);
  Integer above = row / topK;
  Value token = qthread::LoadOp::create(
      emit, emit.getI32Type(),
      emit.getGlobalAddress(copy.getTokens(), above, row % topK));
  return emit(token).max(0).min(last / topK);
}

/// Of the rows that the `across` threads of a row copy in turn, each takes
/// every `across`th. They are loaded once for all steps of K.
static SmallVector<Integer> loadTokens(Emitter &emit, CopyOp copy, Crew crew,
                                       int64_t across) {
  OpBuilder::InsertionGuard guard(emit);
  if (auto loop = copy->getParentOfType<scf::ForOp>();
      loop && loop.isDefinedOutsideOfLoop(copy.getRow()))
    emit.setInsertionPoint(loop);
  Integer row = crew.member / across + emit.getLowered(copy.getRow());
  row = row + crew.member % across * (crew.size / across);
  SmallVector<Integer> tokens;
  for (int64_t top = 0; top < copy.getDestination().getType().getRows();
       top += crew.size)
    tokens.push_back(loadToken(emit, copy, row + top));
  return tokens;
}

/// Each thread's pieces lie at fixed distances from its first, in both
/// memories, so a step's loads take little arithmetic.
static void copyAligned(Emitter &emit, CopyOp copy, Crew crew) {
  SharedType tile = copy.getDestination().getType();
  TypedValue<GlobalType> matrix = copy.getSource();
  int64_t bytes = tile.getElementBytes();
  int64_t slab = tile.getSlabColumns();
  int64_t piece = widestPiece / bytes;
  // The slabs of a single row lie end to end.
  int64_t width = tile.getRows() == 1 ? tile.getColumns() : slab;
  int64_t across = std::gcd(width / piece, crew.size);
  int64_t down = crew.size / across;
  // The swizzle repeats after so many rows.
  int64_t period = tile.getSwizzle() == 0 ? down : std::lcm(down, 8);

  Integer tileRow = crew.member / across;
  Integer tileColumn = crew.member % across * piece;
  SmallVector<Integer> destinations;
  for (int64_t top = 0; top < period; top += down)
    destinations.push_back(
        emit.getSharedAddress(tile, emit.getLowered(copy.getDestination()),
                              tileRow + top, tileColumn));
  Integer row = tileRow + emit.getLowered(copy.getRow());
  Integer column = tileColumn + emit.getLowered(copy.getColumn());
  Integer stride = emit(emit.frame.getRowStride(matrix));
  // A shard's first tile begins at a negative row.
  Integer source = row.widenSigned() * stride;
  Integer start = emit.getGlobalAddress(matrix, emit(0), column);
  source = source + start;
  SmallVector<Integer> tokens;
  if (copy.getTokens()) {
    tokens = loadTokens(emit, copy, crew, across);
    emit.pinLane();
  }
  for (int64_t top = 0; top < tile.getRows(); top += down) {
    Integer hasRow = row + top < emit.getExtent(matrix, 0);
    if (int64_t turn = top / down; copy.getTokens()) {
      Integer holder = emit.getLane() / across * across + turn % across;
      Integer token =
          emit(qthread::ShuffleOp::create(emit, tokens[turn / across], holder));
      source = token.widen() * stride + start;
      hasRow = emit(arith::ConstantOp::create(emit, emit.getBoolAttr(true)));
    }
    Integer destination = destinations[top % period / down];
    auto copyRow = [&] {
      for (int64_t left = 0; left < tile.getColumns(); left += across * piece) {
        int64_t offset =
            (left / slab * tile.getRows() + top - top % period) * slab +
            left % slab;
        Integer from = source + left * bytes;
        Integer to = destination + offset * bytes;
        startPiece(emit, matrix, from, hasRow, column + left, to, widestPiece);
      }
    };
    if (top + down <= tile.getRows())
      copyRow();
    else
      emitIf(emit, tileRow < tile.getRows() - top, copyRow);
    source = source + stride * down;
  }
}

bool qgemm::isAsync(CopyOp copy) { return copy.getAlignment() >= 4; }

static void copyUnaligned(Emitter &emit, CopyOp copy, Crew crew) {
  SharedType tile = copy.getDestination().getType();
  TypedValue<GlobalType> matrix = copy.getSource();
  int bytes = tile.getElementBytes();
  int piece =
      (isAsync(copy) ? static_cast<int>(copy.getAlignment()) : 8) / bytes;
  int64_t piecesInRow = tile.getColumns() / piece;

  emit.emitLoop(
      crew.member, tile.getRows() * piecesInRow, crew.size, [&](Integer index) {
        Integer tileRow = index / piecesInRow;
        Integer tileColumn = index % piecesInRow * piece;
        Integer destination = emit.getSharedAddress(
            tile, emit.getLowered(copy.getDestination()), tileRow, tileColumn);
        Integer row = tileRow + emit.getLowered(copy.getRow());
        Integer first = tileColumn + emit.getLowered(copy.getColumn());
        Integer hasRow = row < emit.getExtent(matrix, 0);
        if (copy.getTokens())
          row = loadToken(emit, copy, row);
        Integer start = emit.getGlobalAddress(matrix, row, first);
        if (isAsync(copy))
          return startPiece(emit, matrix, start, hasRow, first, destination,
                            piece * bytes);
        SmallVector<Value> elements;
        for (int64_t offset = 0; offset < piece; ++offset) {
          Integer isInside =
              hasRow & (first + offset < emit.getExtent(matrix, 1));
          elements.push_back(emit.loadOrZero(emit.getIntegerType(8 * bytes),
                                             start + offset * bytes, isInside));
        }
        qthread::StoreOp::create(emit, emit.pack(elements), destination);
      });
}

void qgemm::emitCopy(Emitter &emit, CopyOp copy, Crew crew) {
  (copy.getAlignment() >= widestPiece ? copyAligned : copyUnaligned)(emit, copy,
                                                                     crew);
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

int64_t qgemm::countValues(GatherOp gather) {
  SharedType tile = gather.getDestination().getType();
  return tile.getRows() * tile.getColumns();
}

bool qgemm::isTooNarrowForAsync(GatherOp gather) {
  return gather.getSource().getType().getElementBytes() < 4;
}

static void emitGatherOf(Emitter &emit, GatherOp gather, Integer segment,
                         Integer entry) {
  GlobalType matrix = gather.getSource().getType();
  Blocking blocking = gather.getBlock();
  int64_t entries = gather.getDestination().getType().getColumns();
  Integer row = entry * gather.getRowStep() + emit.getLowered(gather.getRow());
  Integer column =
      segment * gather.getColumnStep() + emit.getLowered(gather.getColumn());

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
  Integer destination = emit.getLowered(gather.getDestination()) +
                        (segment * entries + entry) * bytes;
  if (isTooNarrowForAsync(gather))
    qthread::StoreOp::create(
        emit,
        qthread::LoadOp::create(emit, emit.getIntegerType(8 * bytes), source),
        destination);
  else
    qthread::CopyAsyncOp::create(emit, source, destination, emit(bytes), bytes);
}

void qgemm::emitGather(Emitter &emit, GatherOp gather, Crew crew) {
  SharedType tile = gather.getDestination().getType();
  int64_t entries = tile.getColumns();
  if (entries <= crew.size || isTooNarrowForAsync(gather)) {
    auto emitOne = [&](Integer index) {
      emitGatherOf(emit, gather, index / entries, index % entries);
    };
    if (countValues(gather) == crew.size)
      return emitOne(crew.member);
    return emit.emitLoop(crew.member, countValues(gather), crew.size, emitOne);
  }
  // Each trip of a loop would wait for the last one's copy, and fall behind the
  // tensor cores.
  auto emitSegment = [&](Integer segment) {
    for (int64_t first = 0; first < entries; first += crew.size) {
      auto emitOne = [&] {
        emitGatherOf(emit, gather, segment, crew.member + first);
      };
      if (first + crew.size <= entries)
        emitOne();
      else
        emitIf(emit, crew.member < entries - first, emitOne);
    }
  };
  if (constexpr int mostUnrolled = 2; tile.getRows() > mostUnrolled)
    return emit.emitLoop(emit(0), tile.getRows(), 1, emitSegment);
  for (int64_t segment = 0; segment < tile.getRows(); ++segment)
    emitSegment(emit(segment));
}

static void lowerStartLoads(Emitter &emit, StartLoadsOp op,
                            StartLoadsOp::Adaptor /*in*/) {
  Crew block{emit(emit.frame.thread), emit.frame.countThreads()};
  for (CopyOp copy : op.getOps<CopyOp>())
    emitCopy(emit, copy, block);
  for (GatherOp gather : op.getOps<GatherOp>())
    emitGather(emit, gather, block);
}

void qgemm::addCpAsyncLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerStartLoads);
}
