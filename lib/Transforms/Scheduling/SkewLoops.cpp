//===- SkewLoops.cpp - Make each trip load for a later one ----------------===//

#include "qgemm/Transforms/Passes.h"

#include "Slice.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_SKEWLOOPSPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// The one `Op` that uses `ring`; null if there are none, or several.
template <typename Op>
static Op findUse(RingCreateOp ring) {
  SmallVector<Operation *> ops(
      llvm::make_filter_range(ring->getUsers(), llvm::IsaPred<Op>));
  return ops.size() == 1 ? cast<Op>(ops.front()) : nullptr;
}

/// Makes each cursor its slot's index.
static void countSlots(RingCreateOp ring) {
  IRRewriter rewriter(ring);
  for (Operation *user : llvm::to_vector(ring->getUsers())) {
    if (auto slot = dyn_cast<RingSlotOp>(user)) {
      rewriter.replaceOp(slot, slot.getCursor());
    } else if (auto advance = dyn_cast<RingAdvanceOp>(user)) {
      ImplicitLocOpBuilder builder(advance.getLoc(), advance);
      Integer next = Integer(builder, advance.getCursor()) + 1;
      rewriter.replaceOp(
          advance, Value((next < ring.getType().getDepth()).select(next, 0)));
    }
  }
}

static StartLoadsOp replaceFill(RingFillOp fill) {
  ImplicitLocOpBuilder builder(fill.getLoc(), fill);
  auto start = StartLoadsOp::create(builder);
  start.getCopies().takeBody(fill.getCopies());
  fill.erase();
  return start;
}

static LogicalResult skew(scf::ForOp loop, StartLoadsOp start,
                          RingWaitOp wait) {
  auto cursor = dyn_cast<BlockArgument>(wait.getCursor());
  Slice loads(*loop.getBody());
  loads.add(start);
  auto canRunEarly = [&](Operation *op) {
    return op == start || isMemoryEffectFree(op);
  };
  auto isNeeded = [&](Value carried) {
    return carried != cursor &&
           llvm::any_of(carried.getUsers(), [&](Operation *user) {
             return loads.getOps().contains(
                 loop.getBody()->findAncestorOpInBlock(*user));
           });
  };
  if (!isOneInteger(loop.getStep()) ||
      !llvm::is_contained(loop.getRegionIterArgs(), cursor) ||
      !llvm::all_of(loads.getOps(), canRunEarly) ||
      llvm::any_of(loop.getRegionIterArgs(), isNeeded))
    return start.emitOpError(
        "must depend only on a loop's count and its cursor, to be skewed");

  ImplicitLocOpBuilder builder(start.getLoc(), loop);
  int depth = wait.getRing().getType().getDepth();
  auto load = [&](Integer trip, Integer slot) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), Value(trip));
    mapping.map(cursor, Value(slot));
    emitIf(builder, trip < loop.getUpperBound(),
           [&] { loads.clone(builder, mapping); });
    qthread::CopyAsyncCommitOp::create(builder);
  };

  // The first loads need not wait for those of another ring.
  if (isa_and_present<RingWaitOp>(loop->getPrevNode()))
    builder.setInsertionPoint(loop->getPrevNode());
  Integer zero(builder, 0);
  Integer lead(builder, depth - 1);
  auto prologue = scf::ForOp::create(builder, zero, lead, Integer(builder, 1));
  builder.setInsertionPointToStart(prologue.getBody());
  Integer index(builder, prologue.getInductionVar());
  Integer trip = index + loop.getLowerBound();
  load(trip, (index + loop.getTiedLoopInit(cursor)->get()) % depth);

  builder.setInsertionPoint(wait);
  qthread::CopyAsyncWaitGroupOp::create(builder, depth - 2);
  qthread::SyncOp::create(builder, qthread::Scope::Block);
  trip = Integer(builder, loop.getInductionVar()) + lead;
  Integer slot(builder, cursor);
  Integer isFirst = slot.equals(0);
  load(trip, isFirst.select(lead, slot - 1));
  start.erase();
  return success();
}

static bool feedsProducts(RingCreateOp ring) {
  auto fill = findUse<RingFillOp>(ring);
  return fill && isa<scf::ForOp>(fill->getParentOp()) &&
         !fill->getBlock()->getOps<MmaOp>().empty();
}

// No slot needs a release: a barrier lies between its readers and its next
// fill.
static LogicalResult dissolve(RingCreateOp ring) {
  auto fill = findUse<RingFillOp>(ring);
  auto wait = findUse<RingWaitOp>(ring);
  auto release = findUse<RingReleaseOp>(ring);
  countSlots(ring);
  if (!fill || !wait || !release || !ring.getResult().hasNUses(3) ||
      fill->getBlock() != wait->getBlock() ||
      (ring.getType().getDepth() < 2 && isa<scf::ForOp>(fill->getParentOp())))
    return ring.emitOpError("needs one fill, wait and release, and two slots "
                            "in a loop, to be skewed");

  bool isSkewed = feedsProducts(ring);
  StartLoadsOp start = replaceFill(fill);
  if (!isSkewed) {
    ImplicitLocOpBuilder builder(wait.getLoc(), wait);
    qthread::CopyAsyncWaitOp::create(builder);
    qthread::SyncOp::create(builder, qthread::Scope::Block);
  } else if (failed(
                 skew(cast<scf::ForOp>(start->getParentOp()), start, wait))) {
    return failure();
  }
  wait.erase();
  release.erase();
  ring.erase();
  return success();
}

namespace {

struct SkewLoops : qgemm::impl::SkewLoopsPassBase<SkewLoops> {
  void runOnOperation() override {
    if (getArchitecture(getOperation()).hasTma)
      return;
    SmallVector<RingCreateOp> rings = collect<RingCreateOp>(getOperation());
    std::ranges::partition(rings, feedsProducts);
    for (RingCreateOp ring : rings)
      if (failed(dissolve(ring)))
        return signalPassFailure();
  }
};

} // namespace
