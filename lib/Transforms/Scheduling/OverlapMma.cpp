//===- OverlapMma.cpp - Put work between an issue and its wait ------------===//
//
// The shapes made here are those that ptxas keeps asynchronous. It serialises
// every wgmma if a sum that is read inside a loop is in flight at the back
// edge, or if one of more than two decoded operands is.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_OVERLAPMMAPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static Value issue(ImplicitLocOpBuilder &builder, MmaOp mma, Value accumulator,
                   bool overwrite) {
  return MmaIssueOp::create(builder, mma.getType(), mma.getLhs(), mma.getRow(),
                            mma.getRhs(), mma.getBegin(), mma.getEnd(),
                            accumulator, overwrite);
}

static ValueRange wait(ImplicitLocOpBuilder &builder, size_t pending,
                       ValueRange sums) {
  return MmaWaitOp::create(builder, sums.getTypes(), pending, sums)
      .getResults();
}

/// Each `Op` that follows `mma` in its block.
template <typename Op>
static SmallVector<Operation *> findAfter(MmaOp mma) {
  SmallVector<Operation *> ops;
  for (Op op : mma->getBlock()->getOps<Op>())
    if (mma->isBeforeInBlock(op))
      ops.push_back(op);
  return ops;
}

static bool isPartialSum(MmaOp mma) {
  if (mma.getAccumulator() || !mma->hasOneUse())
    return false;
  auto promote = dyn_cast<PromoteOp>(*mma->user_begin());
  return promote && promote.getPartial() == mma.getResult() &&
         promote->getBlock() == mma->getBlock();
}

/// Whether threads, and not TMA, wrote the tile that `spread` reads.
static bool readsGathered(SpreadOp spread) {
  return llvm::any_of(getAccesses(getAllocation(spread.getSource())),
                      llvm::IsaPred<GatherOp>);
}

static bool readsEachColumn(SpreadOp spread) {
  return !spread.getFirst() && spread.getStep() < hardware::mmaColumnStep;
}

/// Rebuilds `mmas` and their promotions with several in flight.
static void overlapPromotions(ArrayRef<MmaOp> mmas, const Schedule &schedule) {
  size_t partials = schedule.partials;
  MmaOp last = mmas.back();
  SmallVector<Operation *> releases = findAfter<RingReleaseOp>(last);
  SmallVector<Operation *> fences = findAfter<qthread::FenceOp>(last);
  for (Operation *op : llvm::concat<Operation *>(fences, releases))
    op->remove();
  ImplicitLocOpBuilder builder(last.getLoc(), last.getContext());
  builder.setInsertionPointAfter(*last->user_begin());
  auto moveHere = [&](Operation *op) {
    op->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
  };

  llvm::SmallPtrSet<Operation *, 16> placed;
  auto placeRead = [&](Value value) {
    Operation *read = value.getDefiningOp();
    if (isa_and_present<SpreadOp, DecodeOp>(read) &&
        read->getBlock() == last->getBlock() && placed.insert(read).second)
      moveHere(read);
  };

  // Unless a warp barrier keeps them back, ptxas lifts loads of scales among
  // the wgmmas, which then wait for them.
  bool holdsScalesBack =
      partials == 1 && llvm::count_if(last->getBlock()->getArgumentTypes(),
                                      llvm::IsaPred<FragmentType>) > 1;
  // Otherwise they go first, unless a third warpgroup hides the wait, or
  // several partial sums' would fill the registers.
  bool readsScalesFirst =
      !holdsScalesBack && last.getRow() && schedule.warpgroups <= 2 &&
      (partials == 1 ||
       llvm::none_of(last->getBlock()->getOps<SpreadOp>(), readsEachColumn));
  // A fence waits for a thread's loads, so it goes before those that need none.
  bool fencesEarly =
      last.getLhs().getDefiningOp<DecodeOp>() &&
      llvm::all_of(last->getBlock()->getOps<SpreadOp>(), readsGathered);
  auto placeFences = [&] {
    for (Operation *fence : std::exchange(fences, {}))
      builder.insert(fence);
  };
  SmallVector<Value> sums;
  for (auto [index, mma] : llvm::enumerate(mmas)) {
    // Naming the registers of a sum that has been promoted keeps ptxas from
    // hoisting the issue above that promotion, which would spill.
    while (sums.size() < std::min(index + partials, mmas.size())) {
      MmaOp next = mmas[sums.size()];
      placeRead(next.getLhs());
      if (readsScalesFirst)
        llvm::for_each(cast<PromoteOp>(*next->user_begin()).getScales(),
                       placeRead);
      Value spent =
          sums.size() < partials ? Value() : sums[sums.size() - partials];
      sums.push_back(issue(builder, next, spent, bool(spent)));
    }
    if (sums.size() < mmas.size())
      placeRead(MmaOp(mmas[sums.size()]).getLhs());
    if (fencesEarly && sums.size() + 1 >= mmas.size())
      placeFences();
    auto promote = cast<PromoteOp>(*mma->user_begin());
    if (holdsScalesBack && !promote.getScales().empty())
      qthread::SyncOp::create(builder, qthread::Scope::Warp);
    llvm::for_each(promote.getScales(), placeRead);
    if (mma == last)
      placeFences();
    sums[index] = wait(builder, sums.size() - 1 - index, sums[index]).front();
    if (mma == last)
      for (Operation *release : releases)
        builder.insert(release);

    moveHere(promote);
    promote.getPartialMutable().set(sums[index]);
    auto pin = PinOp::create(builder, promote);
    promote.getResult().replaceAllUsesExcept(pin, pin);
  }
  for (MmaOp mma : mmas)
    mma.erase();
}

/// Whether `mma` adds to a sum that nothing reads before its loop has ended.
static bool isRunningSum(MmaOp mma) {
  return isa<scf::ForOp>(mma->getParentOp()) && mma.getAccumulator() &&
         mma.getAccumulator().hasOneUse() && mma->hasOneUse() &&
         isa<MmaOp, scf::YieldOp>(*mma->user_begin());
}

/// Leaves each trip's last product in flight into the next trip, which
/// therefore releases the slot. Decoding runs one product ahead, in a second
/// set of registers.
static void overlapTrips(ArrayRef<MmaOp> mmas) {
  MmaOp last = mmas.back();
  auto loop = cast<scf::ForOp>(last->getParentOp());
  auto releases = llvm::map_to_vector(findAfter<RingReleaseOp>(last),
                                      llvm::CastTo<RingReleaseOp>);
  IRRewriter rewriter(loop);
  ImplicitLocOpBuilder builder(last.getLoc(), loop);

  size_t firstCursor = loop.getNumResults();
  SmallVector<Value> unused(releases.size(), Integer(builder, 0));
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, unused, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return SmallVector<Value>(
            llvm::map_range(releases, [](RingReleaseOp release) {
              return release.getCursor();
            }));
      }));
  auto releaseIf = [&](Value condition, ValueRange carried) {
    emitIf(builder, condition, [&] {
      for (auto [release, cursor] :
           llvm::zip_equal(releases, carried.drop_front(firstCursor)))
        RingReleaseOp::create(builder, release.getRing(), cursor);
    });
  };

  for (MmaOp mma : mmas) {
    builder.setInsertionPointAfter(mma);
    bool isFirst = mma == mmas.front();
    if (isFirst || isa<OperandType>(mma.getLhs().getType()))
      wait(builder, 1, {});
    if (isFirst)
      releaseIf(Integer(builder, loop.getInductionVar())
                    .differsFrom(loop.getLowerBound()),
                loop.getRegionIterArgs());
  }

  SmallVector<Value> sums;
  for (auto [result, next] :
       llvm::zip_equal(loop.getResults(), loop.getYieldedValues()))
    if (next.getDefiningOp<MmaOp>())
      sums.push_back(result);
  builder.setInsertionPointAfter(loop);
  ValueRange finished = wait(builder, 0, sums);
  for (auto [sum, value] : llvm::zip_equal(sums, finished))
    sum.replaceAllUsesExcept(value, value.getDefiningOp());
  releaseIf(Integer(builder, loop.getLowerBound()) < loop.getUpperBound(),
            loop.getResults());

  for (MmaOp mma : mmas) {
    builder.setInsertionPoint(mma);
    rewriter.replaceOp(mma, issue(builder, mma, mma.getAccumulator(), false));
  }
  for (RingReleaseOp release : releases)
    release.erase();
}

/// Decodes one product ahead within a trip, and finishes them all at its end.
static void overlapDecoding(ArrayRef<MmaOp> mmas) {
  MmaOp last = mmas.back();
  SmallVector<Operation *> fences = findAfter<qthread::FenceOp>(last);
  Operation *yield = last->getBlock()->getTerminator();
  ImplicitLocOpBuilder builder(last.getLoc(), last);
  SmallVector<OpOperand *> carried;
  for (OpOperand &next : yield->getOpOperands())
    if (next.get().getDefiningOp<MmaOp>())
      carried.push_back(&next);

  for (MmaOp mma : mmas) {
    builder.setInsertionPoint(mma);
    mma.replaceAllUsesWith(issue(builder, mma, mma.getAccumulator(), false));
    if (mma != mmas.front() && mma != last)
      wait(builder, 1, {});
  }
  for (Operation *fence : fences)
    fence->moveBefore(last);
  SmallVector<Value> sums(
      llvm::map_range(carried, [](OpOperand *next) { return next->get(); }));
  for (auto [next, sum] : llvm::zip_equal(carried, wait(builder, 0, sums)))
    next->set(sum);
  for (MmaOp mma : mmas)
    mma.erase();
}

static LogicalResult overlap(ArrayRef<MmaOp> mmas, const Schedule &schedule) {
  for (MmaOp mma : mmas)
    if (!mma.getScales().empty())
      return mma.emitOpError("has scales, which only two-level accumulation "
                             "can apply during the sum");
  bool decodes = llvm::any_of(
      mmas, [](MmaOp mma) { return isa<OperandType>(mma.getLhs().getType()); });
  if (llvm::all_of(mmas, isPartialSum))
    overlapPromotions(mmas, schedule);
  else if (llvm::all_of(mmas, isRunningSum))
    (decodes && mmas.size() != 2 ? overlapDecoding : overlapTrips)(mmas);
  else
    return mmas.front()->emitOpError(
        "and those beside it must all be promoted, or all add to sums that "
        "their loop carries");
  return success();
}

namespace {

struct OverlapMma : qgemm::impl::OverlapMmaPassBase<OverlapMma> {
  void runOnOperation() override {
    llvm::MapVector<Block *, SmallVector<MmaOp>> groups;
    getOperation().walk(
        [&](MmaOp mma) { groups[mma->getBlock()].push_back(mma); });
    for (ArrayRef<MmaOp> mmas : llvm::make_second_range(groups))
      if (failed(overlap(mmas, getSchedule(getOperation()))))
        return signalPassFailure();
  }
};

} // namespace
