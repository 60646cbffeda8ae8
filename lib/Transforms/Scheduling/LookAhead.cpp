//===- LookAhead.cpp - Peek at the next slot during the last product ------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_LOOKAHEADPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static void lookAhead(RingWaitOp wait) {
  auto loop = dyn_cast<scf::ForOp>(wait->getParentOp());
  auto cursor = dyn_cast<BlockArgument>(wait.getCursor());
  if (!loop || !llvm::is_contained(loop.getRegionIterArgs(), cursor))
    return;
  auto advance = loop.getTiedLoopYieldedValue(cursor)
                     ->get()
                     .getDefiningOp<RingAdvanceOp>();
  SmallVector<MmaWaitOp> pauses(loop.getOps<MmaWaitOp>());
  if (!advance || advance.getCursor() != cursor || pauses.empty() ||
      !wait->isBeforeInBlock(pauses.back()))
    return;

  advance->moveBefore(pauses.back());
  ImplicitLocOpBuilder builder(wait.getLoc(), pauses.back());
  Value nextIsFull = RingPeekOp::create(builder, wait.getRing(), advance);

  builder.setInsertionPoint(loop);
  Value unknown =
      arith::ConstantOp::create(builder, builder.getBoolAttr(false));
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, unknown, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return SmallVector<Value>{nextIsFull};
      }));

  builder.setInsertionPoint(wait);
  emitIf(builder,
         Integer(builder, loop.getRegionIterArgs().back()).equals(unknown),
         [&] { builder.clone(*wait); });
  wait.erase();
}

namespace {

struct LookAhead : qgemm::impl::LookAheadPassBase<LookAhead> {
  void runOnOperation() override {
    llvm::for_each(collect<RingWaitOp>(getOperation()), lookAhead);
  }
};

} // namespace
