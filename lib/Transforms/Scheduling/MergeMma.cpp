//===- MergeMma.cpp - Join the products that share their wide operand -----===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_MERGEMMAPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// Moves `op` up to just before `point`, with whatever it needs from between
/// them.
static void hoist(Operation *op, Operation *point) {
  if (!op || op->getBlock() != point->getBlock() || !point->isBeforeInBlock(op))
    return;
  for (Value operand : op->getOperands())
    hoist(operand.getDefiningOp(), point);
  op->moveBefore(point);
}

static void merge(ArrayRef<MmaOp> mmas) {
  MmaOp first = mmas.front();
  SmallVector<Value> lefts;
  SmallVector<Value> rows;
  SmallVector<Value> accumulators;
  for (MmaOp mma : mmas) {
    for (Value operand : mma->getOperands())
      hoist(operand.getDefiningOp(), first);
    lefts.push_back(mma.getLhs());
    if (mma.getRow())
      rows.push_back(mma.getRow());
    if (mma.getAccumulator())
      accumulators.push_back(mma.getAccumulator());
  }
  ImplicitLocOpBuilder builder(first.getLoc(), first);
  auto merged = MmaSyncOp::create(
      builder, SmallVector<Type>(mmas.size(), first.getType()), lefts, rows,
      first.getRhs(), first.getBegin(), first.getEnd(), accumulators);
  for (auto [mma, sum] : llvm::zip_equal(mmas, merged.getResults()))
    mma->getResult(0).replaceAllUsesWith(sum);
  // Partial sums give up their registers before the next are made.
  for (Operation *user : llvm::to_vector(merged->getUsers()))
    if (isa<PromoteOp>(user))
      hoist(user, first);
  for (MmaOp mma : mmas)
    mma.erase();
}

/// Whether `op` needs a result of `other`, in their block.
static bool dependsOn(Operation *op, Operation *other) {
  llvm::SmallPtrSet<Operation *, 16> tainted{other};
  for (Operation &next :
       llvm::make_range(other->getIterator(), std::next(op->getIterator())))
    if (llvm::any_of(next.getOperands(), [&](Value operand) {
          return tainted.contains(operand.getDefiningOp());
        }))
      tainted.insert(&next);
  return tainted.contains(op);
}

/// Whether `mma` can run as early as `first`, beside it.
static bool canJoin(MmaOp mma, MmaOp first) {
  auto describe = [](MmaOp op) {
    return std::tuple(op->getBlock(), op.getRhs(), op.getBegin(), op.getEnd(),
                      op.getLhs().getType(), op.getType(),
                      !op.getAccumulator());
  };
  return describe(mma) == describe(first) &&
         llvm::all_of(
             llvm::make_range(first->getIterator(), mma->getIterator()),
             [](Operation &op) {
               return isMemoryEffectFree(&op) ||
                      hasSingleEffect<MemoryEffects::Read>(&op);
             });
}

namespace {

struct MergeMma : qgemm::impl::MergeMmaPassBase<MergeMma> {
  void runOnOperation() override {
    if (getSchedule(getOperation()).wgmma)
      return;
    for (MmaOp mma : collect<MmaOp>(getOperation())) {
      if (!mma.getScales().empty()) {
        mma.emitOpError("has scales, which only two-level accumulation can "
                        "apply during the sum");
        return signalPassFailure();
      }
    }
    for (SmallVector<MmaOp> left;
         !(left = collect<MmaOp>(getOperation())).empty();) {
      SmallVector<MmaOp> group{left.front()};
      for (MmaOp mma : llvm::drop_begin(left))
        if (canJoin(mma, group.front()) &&
            llvm::none_of(group,
                          [&](MmaOp other) { return dependsOn(mma, other); }))
          group.push_back(mma);
      merge(group);
    }
  }
};

} // namespace
