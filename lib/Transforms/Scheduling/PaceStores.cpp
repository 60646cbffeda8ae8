//===- PaceStores.cpp - Spread a tile's stores over the next tile ---------===//
//
// All SMs finish their tiles together. If they stored them at once, L2 would be
// busy for longer than their rings last, and the tensor cores would starve.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "LoopNest.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

#include "mlir/IR/IRMapping.h"

namespace qgemm {
#define GEN_PASS_DEF_PACESTORESPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// The indices that say where `stores` go.
static SmallVector<Value> getPlace(ArrayRef<WriteBackOp> stores) {
  llvm::SetVector<Value> place;
  for (WriteBackOp store : stores) {
    place.insert(store.getRow());
    place.insert(store.getColumn());
    if (Operation *view = getMatrixView(store.getDestination()))
      place.insert(view->getOperand(1));
  }
  return SmallVector<Value>(place.getArrayRef());
}

static int64_t countParts(ArrayRef<WriteBackOp> stores) {
  return llvm::sum_of(llvm::map_range(
      stores, [](WriteBackOp store) { return store.getCount(); }));
}

/// Copies `stores`, so that they go to `place`, with `count` of all their parts
/// from `first`.
static void emitParts(ImplicitLocOpBuilder &builder,
                      ArrayRef<WriteBackOp> stores, ValueRange place,
                      Integer first, uint32_t count) {
  IRMapping mapping;
  mapping.map(getPlace(stores), place);
  for (WriteBackOp store : stores) {
    if (Operation *view = getMatrixView(store.getDestination()))
      builder.clone(*view, mapping);
    auto copy = cast<WriteBackOp>(builder.clone(*store, mapping));
    copy.getFirstMutable().set(first);
    copy.setCount(count);
    first = first - store.getCount();
  }
  qthread::TmaCommitOp::create(builder);
}

/// Starts the parts at even distances among all `steps`, of which `sum` runs
/// some, if `isWaiting`.
static void spreadOver(scf::ForOp sum, int64_t steps,
                       ArrayRef<WriteBackOp> stores, Value isWaiting,
                       ValueRange place) {
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(sum.getLoc(), sum.getBody());
  // There the branch costs nothing, since the tensor cores are busy.
  if (auto waits = sum.getOps<MmaWaitOp>(); !waits.empty())
    builder.setInsertionPoint(*waits.begin());
  int64_t parts = countParts(stores);
  int64_t together = llvm::divideCeilSigned(parts, steps);
  int64_t distance = llvm::bit_floor<uint64_t>(steps * together / parts);
  Integer step(builder, sum.getInductionVar());
  Integer isDue = (step % distance).equals(0) & isWaiting;
  Integer first = step / distance * together;
  emitIf(builder, isDue & (first < parts),
         [&] { emitParts(builder, stores, place, first, together); });
}

/// Whether `stores` copy whole tiles that are the same in each trip of `loops`,
/// and are then committed.
static bool canPace(ArrayRef<WriteBackOp> stores, const LoopNest &loops) {
  Operation *commit = stores.back()->getNextNode();
  return !loops.isEmpty() && isa<qthread::TmaCommitOp>(commit) &&
         llvm::all_of(stores, [&](WriteBackOp store) {
           return store->getBlock() == commit->getBlock() &&
                  isZeroInteger(store.getFirst()) &&
                  store.getCount() ==
                      WriteBackOp::countParts(store.getTile().getType()) &&
                  loops.getOutermost().isDefinedOutsideOfLoop(store.getTile());
         });
}

/// The loops within the loop over chunks `sum`, or else `sum` itself.
static SmallVector<scf::ForOp> getStepLoops(scf::ForOp sum) {
  SmallVector<scf::ForOp> loops = collect<scf::ForOp>(sum);
  if (loops.size() > 1)
    loops.erase(loops.begin());
  return loops;
}

/// The loop over K in `block`, or those that a branch there chooses between.
/// Empty unless they count steps from zero to a constant.
static SmallVector<scf::ForOp> findSums(Block &block) {
  SmallVector<scf::ForOp> sums(block.getOps<scf::ForOp>());
  if (sums.size() > 1)
    return {};
  if (sums.empty())
    for (scf::IfOp branch : block.getOps<scf::IfOp>())
      if (llvm::any_of(branch.getResultTypes(), llvm::IsaPred<FragmentType>))
        llvm::append_range(sums, collect<scf::ForOp>(branch));
  for (scf::ForOp sum : sums)
    if (getConstantIntValue(sum.getUpperBound()).value_or(0) < 1 ||
        !isZeroInteger(sum.getLowerBound()) ||
        !isOneInteger(getStepLoops(sum).front().getStep()))
      return {};
  return sums;
}

static void pace(ArrayRef<WriteBackOp> stores) {
  LoopNest loops(stores.front());
  SmallVector<scf::ForOp> sums = findSums(*stores.front()->getBlock());
  if (!canPace(stores, loops) || sums.empty())
    return;

  Operation *commit = stores.back()->getNextNode();
  ImplicitLocOpBuilder builder(commit->getLoc(), loops.getOutermost());
  // A trip leaves the next its tile's place, and that there is a tile.
  Integer zero(builder, 0);
  Value yes = arith::ConstantOp::create(builder, builder.getBoolAttr(true));
  SmallVector<Value> state(getPlace(stores).size(), zero);
  state.push_back(
      arith::ConstantOp::create(builder, builder.getBoolAttr(false)));
  state = loops.carryIn(state);
  for (scf::ForOp sum : sums)
    for (scf::ForOp loop : getStepLoops(sum))
      spreadOver(loop, getConstantIntValue(sum.getUpperBound()).value_or(1),
                 stores, state.back(), ArrayRef(state).drop_back());

  state = getPlace(stores);
  state.push_back(yes);
  state = loops.carryOut(state);
  builder.setInsertionPointAfter(loops.getOutermost());
  emitIf(builder, state.pop_back_val(),
         [&] { emitParts(builder, stores, state, zero, countParts(stores)); });
  for (WriteBackOp store : stores)
    store.erase();
  commit->erase();
}

namespace {

struct PaceStores : qgemm::impl::PaceStoresPassBase<PaceStores> {
  void runOnOperation() override {
    SmallVector<WriteBackOp> stores = collect<WriteBackOp>(getOperation());
    if (!stores.empty())
      pace(stores);
  }
};

} // namespace
