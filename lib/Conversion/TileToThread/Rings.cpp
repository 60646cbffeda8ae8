//===- Rings.cpp - Tiles and rings as addresses and barriers --------------===//
//
// A ring is its full barriers followed by its empty ones. A cursor is twice
// its slot plus the trip's parity, which the uniform datapath can take apart.
//
//===----------------------------------------------------------------------===//

#include "Loads.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hardware::barrierBytes;
using qthread::ParameterKind;

static Value lowerAlloc(Emitter &emit, AllocOp op, AllocOp::Adaptor /*in*/) {
  return emit(emit.frame.sharedBase) + op.getOffsetAttr().getInt();
}

static Value lowerView(Emitter &emit, ViewOp op, ViewOp::Adaptor in) {
  return emit(in.getIndex()) * op.getType().getTileStride() + in.getArray();
}

namespace {

/// A lowered ring at a cursor.
class Position {
public:
  template <typename Op>
  Position(Emitter &emit, Op op, typename Op::Adaptor in)
      : ring(emit(in.getRing())), cursor(emit(in.getCursor())),
        depth(op.getRing().getType().getDepth()) {}

  Integer getSlot() const { return cursor / 2; }
  Integer getParity() const { return cursor % 2; }
  Integer getNext() const {
    Integer next = cursor + 2;
    return (next < 2 * depth).select(next, getParity() ^ 1);
  }

  Integer getFullBarrier() const { return ring + getSlot() * barrierBytes; }
  Integer getEmptyBarrier() const {
    return getFullBarrier() + depth * barrierBytes;
  }

  /// The first trip waits for parity 1, which a new barrier passes.
  void waitUntilEmpty(Emitter &emit) const {
    Integer parity = getParity() ^ 1;
    qthread::BarrierWaitOp::create(emit, getEmptyBarrier(), parity);
  }

  Integer ring;
  Integer cursor;
  int depth;
};

} // namespace

static Value lowerCreate(Emitter &emit, RingCreateOp op,
                         RingCreateOp::Adaptor /*in*/) {
  Integer ring = emit(emit.frame.sharedBase) + op.getOffsetAttr().getInt();
  int depth = op.getType().getDepth();
  emit.initBarriers(ring, depth, emit.frame.fillArrivals.lookup(op));
  emit.initBarriers(ring + depth * barrierBytes, depth,
                    op.getReaders() * op.getBlocks());
  return ring;
}

static Value lowerSlot(Emitter &emit, RingSlotOp op, RingSlotOp::Adaptor in) {
  return Position(emit, op, in).getSlot();
}

static Value lowerAdvance(Emitter &emit, RingAdvanceOp op,
                          RingAdvanceOp::Adaptor in) {
  return Position(emit, op, in).getNext();
}

static void lowerFill(Emitter &emit, RingFillOp op, RingFillOp::Adaptor in) {
  Position position(emit, op, in);
  Loads(op).emit(emit, position.getFullBarrier(),
                 [&] { position.waitUntilEmpty(emit); });
}

static void lowerPace(Emitter &emit, PaceOp /*op*/, PaceOp::Adaptor in) {
  Integer time = emit(in.getKibibytes()) *
                 emit.frame.getSetting(ParameterKind::DramPace) / 1024;
  qthread::SleepOp::create(emit, time, in.getStart());
}

static void lowerGuard(Emitter &emit, GuardOp /*op*/, GuardOp::Adaptor /*in*/) {
  emitIf(emit, emit(emit.frame.getSetting(ParameterKind::Guarded)).equals(1),
         [&] { qthread::GridWaitOp::create(emit); });
}

static void lowerBridge(Emitter &emit, BridgeOp /*op*/,
                        BridgeOp::Adaptor /*in*/) {
  emitIf(emit, emit(emit.frame.getSetting(ParameterKind::Bridges)).equals(1),
         [&] { qthread::GridLaunchNextOp::create(emit); });
}

static void lowerWait(Emitter &emit, RingWaitOp op, RingWaitOp::Adaptor in) {
  Position position(emit, op, in);
  Integer barrier = position.getFullBarrier();
  qthread::BarrierWaitOp::create(emit, barrier, position.getParity());
}

static Value lowerPeek(Emitter &emit, RingPeekOp op, RingPeekOp::Adaptor in) {
  Position position(emit, op, in);
  Integer barrier = position.getFullBarrier();
  return qthread::BarrierTestOp::create(emit, barrier, position.getParity());
}

static void lowerRelease(Emitter &emit, RingReleaseOp op,
                         RingReleaseOp::Adaptor in) {
  Integer barrier = Position(emit, op, in).getEmptyBarrier();
  uint32_t blocks = op.getRing().getDefiningOp<RingCreateOp>().getBlocks();
  qthread::SyncOp::create(emit, qthread::Scope::Warp);
  Integer lane = emit.getLane();
  emitIf(emit, lane < blocks, [&] {
    if (blocks == 1)
      qthread::BarrierArriveOp::create(emit, barrier, 0, /*missing=*/nullptr);
    else
      qthread::BarrierArriveRemoteOp::create(emit, barrier, lane);
  });
}

static void lowerDrain(Emitter &emit, RingDrainOp op, RingDrainOp::Adaptor in) {
  Position position(emit, op, in);
  Integer next = position.getSlot();
  Integer parity = position.getParity();
  // The slots before the cursor's are one trip ahead.
  emit.emitLoop(emit(0), position.depth, 1, [&](Integer slot) {
    position.cursor = slot * 2 + (parity ^ (slot < next).widen());
    position.waitUntilEmpty(emit);
  });
}

void qgemm::addRingLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerAlloc, lowerView, lowerCreate, lowerSlot, lowerAdvance,
                lowerFill, lowerPace, lowerGuard, lowerBridge, lowerWait,
                lowerPeek, lowerRelease, lowerDrain);
}
