//===- UnfoldScales.cpp - A second loop, for scales that do not fold ------===//
//
// Only the packed weight knows whether its scales fold, so one kernel has both
// ways. It chooses once for each tile, which costs the usual loop nothing.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_UNFOLDSCALESPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// The one user of `op`, if it is an `Op`.
template <typename Op>
static Op findUser(Operation *op) {
  return op && op->hasOneUse() ? dyn_cast<Op>(*op->user_begin()) : nullptr;
}

/// Replaces `decode`, its product and its promotion by one for each square.
static LogicalResult promoteEachSquare(DecodeOp decode) {
  auto mma = findUser<MmaOp>(decode);
  auto promote = findUser<PromoteOp>(mma);
  if (!promote || mma.getAccumulator() || !mma.getScales().empty() ||
      promote.getPartial() != mma.getResult())
    return decode.emitOpError(
        "may be wide, so its product must be a partial sum that is promoted");

  // The slot may be released between the product and its promotion.
  ImplicitLocOpBuilder builder(mma.getLoc(), mma);
  auto [rows, columns] = decode.getWeightShape();
  SharedType scales = decode.getScale().getType();
  int depth = decode.getOrder().countSquareColumns();
  Schedule schedule = getSchedule(decode->getParentOfType<func::FuncOp>());
  Value total = promote.getTotal();
  for (uint32_t first = 0; first < decode.getType().getColumns();
       first += depth) {
    // Without wgmma's waits, ptxas lifts later squares' loads until it spills.
    if (!schedule.wgmma)
      qthread::SyncOp::create(builder, qthread::Scope::Warp);
    auto square = cast<DecodeOp>(builder.clone(*decode));
    square.setBegin(decode.getBegin() + first);
    square.getScaleMutable().clear();
    square.getResult().setType(builder.getType<OperandType>(
        ArrayRef<int64_t>{FragmentType::height, depth},
        decode.getType().getElementType()));
    SmallVector<Value> factors(promote.getScales());
    // Packing refuses a NaN.
    factors.push_back(SpreadOp::create(
        builder, builder.getType<FragmentType>(FragmentType::height, 1, false),
        decode.getScale(), square.getBegin() * scales.getRows() / columns,
        /*skip=*/nullptr, decode.getRow(), rows / scales.getColumns(),
        /*finite=*/true, /*until=*/nullptr));
    uint32_t begin = mma.getBegin() + first;
    Value partial =
        MmaOp::create(builder, mma.getType(), square, /*row=*/nullptr,
                      mma.getRhs(), begin, begin + depth,
                      /*accumulator=*/nullptr, /*scales=*/{});
    total = PromoteOp::create(builder, total, partial, factors);
  }
  promote.replaceAllUsesWith(total);
  promote.erase();
  mma.erase();
  decode.erase();
  return success();
}

static LogicalResult branch(scf::ForOp loop, Value isWide) {
  SmallVector<DecodeOp> decodes = collect<DecodeOp>(loop);
  if (!loop.isDefinedOutsideOfLoop(isWide) ||
      llvm::any_of(decodes,
                   [&](DecodeOp op) { return op.getWide() != isWide; }))
    return loop.emitOpError("must know before it starts whether all of its "
                            "decodes are wide");
  for (DecodeOp decode : decodes)
    decode.getWideMutable().clear();

  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  auto choice = scf::IfOp::create(builder, loop.getResultTypes(), isWide,
                                  /*withElseRegion=*/true);
  for (Region *side : choice.getRegions()) {
    builder.setInsertionPointToStart(&side->front());
    Operation *copy = builder.clone(*loop);
    if (loop.getNumResults() != 0)
      scf::YieldOp::create(builder, copy->getResults());
  }
  loop.replaceAllUsesWith(choice);
  loop.erase();
  auto slow = cast<scf::ForOp>(choice.thenBlock()->front());
  // So rare a loop is not worth compiling at several widths.
  builder.setInsertionPoint(slow);
  for (OpOperand &init : slow.getInitArgsMutable())
    if (auto zero = init.get().getDefiningOp<ZeroOp>(); zero && zero.getLive())
      init.set(ZeroOp::create(builder, zero.getType()));
  for (DecodeOp decode : collect<DecodeOp>(slow))
    if (failed(promoteEachSquare(decode)))
      return failure();
  return success();
}

namespace {

struct UnfoldScales : qgemm::impl::UnfoldScalesPassBase<UnfoldScales> {
  void runOnOperation() override {
    llvm::MapVector<scf::ForOp, Value> loops;
    getOperation().walk([&](DecodeOp decode) {
      if (auto loop = dyn_cast<scf::ForOp>(decode->getParentOp());
          loop && decode.getWide())
        loops.insert({loop, decode.getWide()});
    });
    for (auto [loop, isWide] : loops)
      if (failed(branch(loop, isWide)))
        return signalPassFailure();
  }
};

} // namespace
