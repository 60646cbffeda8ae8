//===- Pipeline.cpp - Turn blocking loads into rings ----------------------===//
//
// The result still runs in program order: fill, wait, read, release. It is the
// ring that lets another warp take the fills and run ahead.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "LoopNest.h"
#include "qgemm/Schedule/TileGeometry.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_PIPELINEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

using Loads = SmallVector<Operation *>;

static TypedValue<SharedType> getLoadedAllocation(Operation *load) {
  return getAllocation(getLoadedTile(load).get());
}

/// The ops of the loads' block that read their tiles, in order.
static FailureOr<SmallVector<Operation *>> findReaders(const Loads &loads) {
  Block *block = loads.front()->getBlock();
  SmallVector<Operation *> readers;
  for (Operation *load : loads) {
    Value allocation = getLoadedAllocation(load);
    if (!allocation.getDefiningOp<AllocOp>())
      return load->emitOpError("must write an allocation to be pipelined");
    for (Operation *user : getAccesses(allocation)) {
      if (llvm::is_contained(loads, user))
        continue;
      Operation *reader = block->findAncestorOpInBlock(*user);
      if (!reader || getLoadedMatrix(user) ||
          !loads.back()->isBeforeInBlock(reader))
        return user->emitOpError(
            "must only read a pipelined tile, after the loads of its block");
      readers.push_back(reader);
    }
  }
  if (readers.empty())
    return loads.front()->emitOpError("loads a tile that nothing reads");
  llvm::sort(readers, [](Operation *first, Operation *second) {
    return first->isBeforeInBlock(second);
  });
  return readers;
}

/// Whether threads, and not only the tensor cores, read what TMA wrote.
static bool isReadAcrossProxies(Operation *load, const Schedule &schedule) {
  return schedule.getArchitecture().hasTma && isTmaCopy(load) &&
         llvm::any_of(getAccesses(getLoadedAllocation(load)),
                      [&](Operation *user) {
                        return !getLoadedMatrix(user) &&
                               !(schedule.wgmma && isa<MmaOp>(user));
                      });
}

/// Gives `allocation` a copy for each of `depth` slots, and points its users at
/// the one for `slot`.
static void addSlots(ImplicitLocOpBuilder &builder,
                     TypedValue<SharedType> allocation, int depth, Value slot) {
  SharedType type = allocation.getType();
  allocation.setType(type.getArray(depth * type.getCount()));
  if (!type.isArray()) {
    auto view = ViewOp::create(builder, allocation, slot);
    allocation.replaceAllUsesExcept(view, view);
    return;
  }
  for (Operation *user : llvm::to_vector(allocation.getUsers())) {
    auto view = cast<ViewOp>(user);
    view.replaceAllUsesWith(
        ViewOp::create(builder, allocation,
                       Integer(builder, slot) * type.getCount() +
                           view.getIndex())
            .getResult());
    view.erase();
  }
}

static LogicalResult buildRing(func::FuncOp kernel, const Loads &loads) {
  LoopNest loops(loads.front());
  if ((loops.isEmpty() ? loads.front() : loops.getOutermost())->getParentOp() !=
      kernel)
    return loads.front()->emitOpError(
        "must be inside nothing but loops to be pipelined");
  FailureOr<SmallVector<Operation *>> readers = findReaders(loads);
  if (failed(readers))
    return failure();

  LaunchShape launch = LaunchShape::get(kernel);
  int depth = loops.isEmpty() ? 1 : epilogueStages;
  if (!loads.front()->getBlock()->getOps<MmaOp>().empty())
    depth = getSchedule(kernel).stages;
  bool isShared = llvm::any_of(loads, [](Operation *load) {
    return isa<CopyOp>(load) && cast<CopyOp>(load).getMulticast();
  });

  auto builder = ImplicitLocOpBuilder::atBlockBegin(loads.front()->getLoc(),
                                                    &kernel.front());
  Value ring = RingCreateOp::create(builder, builder.getType<RingType>(depth),
                                    launch.threads / hardware::warpThreads,
                                    isShared ? launch.clusterSize : 1,
                                    /*offset=*/nullptr);
  Value cursor = loops.carryIn(Value(Integer(builder, 0)))[0];

  builder.setInsertionPointAfter(loads.back());
  Value slot = RingSlotOp::create(builder, ring, cursor);
  for (auto allocation : llvm::SetVector<TypedValue<SharedType>>(
           llvm::from_range, llvm::map_range(loads, getLoadedAllocation)))
    addSlots(builder, allocation, depth, slot);
  Block &fill =
      RingFillOp::create(builder, ring, cursor).getCopies().emplaceBlock();
  for (Operation *load : loads)
    load->moveBefore(&fill, fill.end());

  builder.setInsertionPoint(readers->front());
  RingWaitOp::create(builder, ring, cursor);
  // The tensor cores are to see what threads have copied.
  if (getSchedule(kernel).wgmma && llvm::any_of(loads, [](Operation *load) {
        return isa<CopyOp>(load) && !isTmaCopy(load);
      }))
    qthread::FenceOp::create(builder, qthread::FenceKind::AsyncProxy);
  builder.setInsertionPointAfter(readers->back());
  // A release can overtake a thread's loads, and so can TMA's next write.
  if (llvm::any_of(loads, [&](Operation *load) {
        return isReadAcrossProxies(load, getSchedule(kernel));
      }))
    qthread::FenceOp::create(builder, qthread::FenceKind::AsyncProxy);
  RingReleaseOp::create(builder, ring, cursor);
  Value last = loops.carryOut(
      RingAdvanceOp::create(builder, ring, cursor).getResult())[0];
  if (isShared) {
    builder.setInsertionPoint(kernel.front().getTerminator());
    RingDrainOp::create(builder, ring, last);
  }
  return success();
}

namespace {

struct Pipeline : qgemm::impl::PipelinePassBase<Pipeline> {
  void runOnOperation() override {
    llvm::MapVector<Block *, Loads> groups;
    getOperation().walk([&](Operation *op) {
      if (getLoadedMatrix(op) &&
          !isa<RingFillOp, StartLoadsOp>(op->getParentOp()))
        groups[op->getBlock()].push_back(op);
    });
    for (const Loads &loads : llvm::make_second_range(groups))
      if (failed(buildRing(getOperation(), loads)))
        return signalPassFailure();
  }
};

} // namespace
