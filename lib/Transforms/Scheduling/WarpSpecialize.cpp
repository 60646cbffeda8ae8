//===- WarpSpecialize.cpp - Move the loads to warps of their own ----------===//
//
// Takes a kernel whose loads reach their readers only through rings, and gives
// each producer warp its own copy of the loop nest. A producer keeps its fills
// and recomputes their indices; the consumers keep everything else.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "Slice.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_WARPSPECIALIZEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

namespace {

/// What one producer warp loads.
struct Role {
  bool isConstant;
  bool usesTma;
  /// Those that it takes, from its place among the producers.
  int first;
  int warps = 1;

  bool loads(Operation &load) const {
    return getLoadedMatrix(&load).getConstant() == isConstant &&
           isTmaCopy(&load) == usesTma;
  }
};

} // namespace

/// One warp gathers rows more slowly than they are multiplied, so that role
/// takes every warp that no other needs.
static SmallVector<Role> assignRoles(ArrayRef<RingFillOp> fills) {
  SmallVector<Role> roles{
      {true, true, 0}, {false, true, 1}, {true, false, 2}, {false, false, 3}};
  auto isLoaded = [&](auto isWanted) {
    return llvm::any_of(fills, [&](RingFillOp fill) {
      return llvm::any_of(*fill.getBody(), isWanted);
    });
  };
  if (!isLoaded([&](Operation &load) {
        return roles.back().loads(load) && isa<CopyOp>(load) &&
               cast<CopyOp>(load).getTokens();
      }))
    return roles;
  llvm::erase_if(roles, [&](const Role &role) {
    return !isLoaded([&](Operation &load) { return role.loads(load); });
  });
  for (auto [index, role] : llvm::enumerate(roles))
    role.first = static_cast<int>(index);
  roles.back().warps = hardware::warpgroupWarps - roles.back().first;
  return roles;
}

/// Moves the loads of `role` out of `fill`, into a fill of their own.
static RingFillOp splitOff(RingFillOp fill, Role role) {
  RingFillOp part;
  for (Operation &load : llvm::make_early_inc_range(*fill.getBody())) {
    if (!role.loads(load))
      continue;
    if (!part) {
      part = OpBuilder(fill).cloneWithoutRegions(fill);
      part.getCopies().emplaceBlock();
      if (role.warps > 1)
        part.setWarps(role.warps);
    }
    load.moveBefore(part.getBody(), part.getBody()->end());
  }
  return part;
}

/// Moves the ops of `role` from `consumer` to the builder's insertion point.
/// The first producer that waits for the previous kernel ends with `deferred`.
static LogicalResult
emitProducer(ImplicitLocOpBuilder &builder, Block &consumer,
             ArrayRef<RingFillOp> fills, Role role, Integer isThisWarp,
             SmallVector<qthread::GridLaunchNextOp> &deferred) {
  SmallVector<Operation *> moved;
  for (RingFillOp fill : fills) {
    RingFillOp part = splitOff(fill, role);
    if (!part)
      continue;
    moved.push_back(part);
    // Only a warp that fills a ring keeps in step with its phases.
    for (RingDrainOp drain : consumer.getOps<RingDrainOp>())
      if (drain.getRing() == fill.getRing())
        moved.push_back(drain);
  }
  if (moved.empty())
    return success();

  Slice slice(consumer);
  for (Operation *op : moved)
    slice.add(op);
  bool readsResults = !role.isConstant;
  for (Operation *op : slice.getOps()) {
    if (isa<CountTilesOp, FindTileOp, FindExpertOp>(op))
      readsResults |=
          !cast<GlobalType>(op->getOperand(0).getType()).getConstant();
    else if (!isa<scf::ForOp>(op) && !isMemoryEffectFree(op) &&
             !llvm::is_contained(moved, op))
      return op->emitOpError("is needed by a load, but cannot be repeated in "
                             "the warp that loads");
  }
  for (Operation *guard : consumer.getOps<GuardOp>())
    slice.add(guard);
  if (readsResults)
    for (Operation *wait : consumer.getOps<qthread::GridWaitOp>())
      slice.add(wait);

  emitIf(builder, isThisWarp, [&] {
    slice.clone(builder);
    while (readsResults && !deferred.empty())
      deferred.pop_back_val()->moveBefore(&*builder.getInsertionPoint());
    if (!role.usesTma)
      qthread::CopyAsyncWaitOp::create(builder);
  });
  for (Operation *op : moved)
    op->erase();
  return success();
}

static LogicalResult specialize(func::FuncOp kernel,
                                ArrayRef<RingFillOp> fills) {
  LaunchShape launch = LaunchShape::get(kernel);
  int consumerWarps = launch.threads / hardware::warpThreads;
  if (launch.threads % hardware::warpgroupThreads != 0)
    return kernel.emitOpError(
        "must be made of whole warpgroups to be specialised");
  Block &entry = kernel.front();
  SmallVector<Operation *> work;
  for (Operation &op : entry.without_terminator())
    if (!isa<AllocOp, RingCreateOp, MailboxCreateOp, TabulateOp>(op))
      work.push_back(&op);

  auto builder =
      ImplicitLocOpBuilder::atBlockTerminator(kernel.getLoc(), &entry);
  qthread::FenceOp::create(builder, qthread::FenceKind::MBarrierInit);
  qthread::SyncOp::create(builder, launch.clusterSize > 1
                                       ? qthread::Scope::Cluster
                                       : qthread::Scope::Block);
  Integer warp(builder, WarpOp::create(builder));
  auto branch =
      scf::IfOp::create(builder, warp < consumerWarps, /*withElseRegion=*/true);
  Block &consumer = *branch.thenBlock();
  for (Operation *op : work)
    op->moveBefore(consumer.getTerminator());

  hardware::RegisterSplit registers = hardware::splitRegisters(
      consumerWarps / hardware::warpgroupWarps, launch.occupancy);
  if (registers.consumer > registers.entry) {
    builder.setInsertionPointToStart(&consumer);
    qthread::SetRegistersOp::create(builder, registers.consumer,
                                    /*increase=*/true);
    builder.setInsertionPointToStart(branch.elseBlock());
    qthread::SetRegistersOp::create(builder, registers.producer);
  }

  SmallVector<qthread::GridLaunchNextOp> deferred;
  if (getSchedule(kernel).deferNext)
    deferred = collect<qthread::GridLaunchNextOp>(kernel);
  builder.setInsertionPoint(branch.elseYield());
  for (Role role : assignRoles(fills)) {
    int first = consumerWarps + role.first;
    Integer isOwn = role.warps == 1 ? warp.equals(first) : warp >= first;
    if (failed(emitProducer(builder, consumer, fills, role, isOwn, deferred)))
      return failure();
  }
  for (RingFillOp fill : fills)
    fill.erase();

  launch.threads += hardware::warpgroupThreads;
  launch.attachTo(kernel);
  return success();
}

namespace {

struct WarpSpecialize : qgemm::impl::WarpSpecializePassBase<WarpSpecialize> {
  void runOnOperation() override {
    SmallVector<RingFillOp> fills = collect<RingFillOp>(getOperation());
    if (!fills.empty() && failed(specialize(getOperation(), fills)))
      signalPassFailure();
  }
};

} // namespace
