//===- Loads.cpp - Filling a slot -----------------------------------------===//

#include "Loads.h"

#include "CpAsync.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hardware::warpThreads;

static int64_t countBoxRows(CopyOp copy) {
  return copy.getDestination().getType().getRows() /
         (copy.getMulticast() ? 2 : 1);
}

/// Whether the box from `row` loads only the matrix's tail. It then passes the
/// end, or lies past it.
static Integer isTail(Emitter &emit, CopyOp copy, Integer row) {
  Integer passes = emit(emit.frame.getRows()) < row + countBoxRows(copy);
  if (!copy.getClears())
    return passes;
  Value no = arith::ConstantOp::create(emit, emit.getBoolAttr(false));
  return passes & emit.getLowered(copy.getClears()).equals(no);
}

/// Those of a partial copy's tile that do not arrive, from either of a pair.
static Integer countMissingBytes(Emitter &emit, CopyOp copy) {
  SharedType tile = copy.getDestination().getType();
  int64_t rows = countBoxRows(copy);
  Integer skipped = emit(rows - 1) - (emit(emit.frame.getRows()) - 1) % rows;
  Integer bytes = skipped * (tile.getColumns() * tile.getElementBytes());
  Integer missing = emit(0);
  for (int64_t top = 0; top < tile.getRows(); top += rows)
    missing = missing + isTail(emit, copy, emit.getLowered(copy.getRow()) + top)
                            .select(bytes, 0);
  return missing;
}

static void emitBox(Emitter &emit, CopyOp copy, Integer barrier) {
  SharedType tile = copy.getDestination().getType();
  int64_t slab = tile.getSlabColumns();
  int64_t slabRowBytes = slab * tile.getElementBytes();
  int64_t rows = countBoxRows(copy);

  Integer row = emit.getLowered(copy.getRow());
  Integer destination = emit.getLowered(copy.getDestination());
  if (copy.getMulticast()) {
    Integer half =
        emit(qthread::ReadOp::create(emit, qthread::Register::ClusterRank)) *
        rows;
    row = row + half;
    destination = destination + half * slabRowBytes;
  }
  auto getMap = [&](bool ofTail) {
    return emit.frame.getTensorMap(copy.getSource(), rows, slab,
                                   tile.getSwizzle(), ofTail);
  };
  Value map = getMap(false);
  // A branch here would slow the warp that loads until the ring ran dry.
  if (copy.getPartial()) {
    map = arith::SelectOp::create(emit, isTail(emit, copy, row), getMap(true),
                                  map);
    // A pair's box may lie wholly past the end, and would be filled with zeros.
    row = row.min((emit(emit.frame.getRows()) - 1) / rows * rows);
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

Loads::Loads(RingFillOp fill) : warps(static_cast<int>(fill.getWarps())) {
  int64_t pieces = 0;
  for (Operation &load : *fill.getBody()) {
    if (auto gather = dyn_cast<GatherOp>(load)) {
      gathers.push_back(gather);
      pieces = std::max(pieces, countValues(gather));
    } else {
      (isTmaCopy(&load) ? boxes : copies).push_back(cast<CopyOp>(load));
    }
  }
  lanes = copies.empty() && warps == 1
              ? static_cast<int>(std::min<int64_t>(pieces, warpThreads))
              : warpThreads;
}

void Loads::emitBoxes(Emitter &emitter, Integer barrier) const {
  int64_t bytes = 0;
  Value missing;
  for (CopyOp copy : boxes) {
    emitBox(emitter, copy, barrier);
    bytes += copy.getDestination().getType().getTileBytes();
    if (!copy.getPartial())
      continue;
    Integer own = countMissingBytes(emitter, copy);
    missing = missing ? own + missing : own;
  }
  qthread::BarrierArriveOp::create(emitter, barrier, bytes, missing);
}

void Loads::emitPieces(Emitter &emitter, Integer barrier) const {
  Crew crew{emitter.getLane(), lanes * warps};
  if (warps > 1) {
    // Where all of the kernel sees it.
    OpBuilder::InsertionGuard guard(emitter);
    emitter.setInsertionPointAfterValue(emitter.frame.thread);
    crew.member = emitter(emitter.frame.thread) -
                  (emitter.frame.countThreads() - crew.size);
  }
  for (GatherOp gather : gathers)
    emitGather(emitter, gather, crew);
  for (CopyOp copy : copies)
    emitCopy(emitter, copy, crew);

  if (llvm::all_of(copies, isAsync) &&
      llvm::none_of(gathers, isTooNarrowForAsync)) {
    qthread::CopyAsyncArriveOp::create(emitter, barrier);
    return;
  }
  qthread::CopyAsyncWaitOp::create(emitter);
  qthread::BarrierArriveOp::create(emitter, barrier, 0, /*missing=*/nullptr);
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
