//===- NarrowTiles.cpp - Narrower loops, for tiles with few live rows -----===//
//
// Only the device knows an expert's rows, and a `wgmma`'s width is part of the
// instruction. A column's sum is the same at any width. At a width of zero, the
// loop only keeps its rings turning.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

#include "mlir/Transforms/RegionUtils.h"

namespace qgemm {
#define GEN_PASS_DEF_NARROWTILESPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static bool isFragment(Value value) {
  return isa<FragmentType>(value.getType());
}

static void narrow(Value value, int width) {
  if (auto type = dyn_cast<FragmentType>(value.getType());
      type && type.getColumns() > 1)
    value.setType(FragmentType::get(type.getContext(), type.getRows(), width,
                                    type.getIsInteger()));
}

/// A copy of `loop` that multiplies nothing.
static SmallVector<Value> emitIdleCopy(ImplicitLocOpBuilder &builder,
                                       scf::ForOp loop) {
  auto copy = cast<scf::ForOp>(builder.clone(*loop));
  Block &body = *copy.getBody();
  for (auto [index, sum] : llvm::enumerate(copy.getRegionIterArgs()))
    if (isFragment(sum))
      body.getTerminator()->setOperand(index, sum);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isa<qthread::FenceOp, DecodeOp>(op) ||
        llvm::any_of(op.getResults(), isFragment))
      op.erase();

  SmallVector<Value> results(copy.getResults());
  for (Value &result : results)
    if (isFragment(result))
      result = ZeroOp::create(builder, result.getType());
  return results;
}

/// A copy of `loop` whose sums have `width` columns. Its results are padded.
static SmallVector<Value> emitCopy(ImplicitLocOpBuilder &builder,
                                   scf::ForOp loop, int width) {
  if (width == 0)
    return emitIdleCopy(builder, loop);
  auto copy = cast<scf::ForOp>(builder.clone(*loop));
  copy.walk([&](Operation *op) {
    for (Value result : op->getResults())
      narrow(result, width);
  });
  for (Value sum : copy.getRegionIterArgs())
    narrow(sum, width);

  SmallVector<Value> results(copy.getResults());
  for (auto [init, result] :
       llvm::zip_equal(copy.getInitArgsMutable(), results)) {
    if (!isFragment(result))
      continue;
    Type whole = init.get().getType();
    OpBuilder before(copy);
    init.set(ZeroOp::create(before, loop.getLoc(), result.getType()));
    if (result.getType() != whole)
      result = PadOp::create(builder, whole, result);
  }
  return results;
}

/// By the first of `widths` that holds the `live` columns, or else the last.
static SmallVector<Value> emitChoice(ImplicitLocOpBuilder &builder,
                                     scf::ForOp loop, Value live,
                                     ArrayRef<int> widths) {
  if (widths.size() == 1)
    return emitCopy(builder, loop, widths.front());
  // The second tile of a pair may begin past the last row.
  Value fits = arith::CmpIOp::create(builder, arith::CmpIPredicate::sle, live,
                                     Integer(builder, widths.front()));
  auto choice = scf::IfOp::create(builder, loop.getResultTypes(), fits,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(builder, emitCopy(builder, loop, widths.front()));
  builder.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(builder,
                       emitChoice(builder, loop, live, widths.drop_front()));
  return choice.getResults();
}

static LogicalResult branch(scf::ForOp loop, ZeroOp first) {
  SetVector<Value> outer;
  getUsedValuesDefinedAbove(loop.getRegion(), outer);
  if (llvm::any_of(outer, isFragment) ||
      llvm::any_of(loop.getInits(), [&](Value init) {
        auto zero = init.getDefiningOp<ZeroOp>();
        return isFragment(init) &&
               (!zero || zero.getLive() != first.getLive() ||
                zero.getType() != first.getType());
      }))
    return loop.emitOpError(
        "must take no fragments but like zeros, to be narrowed");

  SmallVector<int> widths(first.getWidthsAttr().asArrayRef());
  widths.push_back(static_cast<int>(first.getType().getColumns()));
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  // Cursors stay in uniform registers only if ptxas knows that all lanes agree.
  Value live = qthread::UniformOp::create(builder, first.getLive());
  loop.replaceAllUsesWith(emitChoice(builder, loop, live, widths));
  loop.erase();
  return success();
}

namespace {

struct NarrowTiles : qgemm::impl::NarrowTilesPassBase<NarrowTiles> {
  void runOnOperation() override {
    llvm::MapVector<scf::ForOp, ZeroOp> loops;
    getOperation().walk([&](ZeroOp zero) {
      for (Operation *user : zero->getUsers())
        if (auto loop = dyn_cast<scf::ForOp>(user); loop && zero.getLive())
          loops.insert({loop, zero});
    });
    for (auto [loop, zero] : loops)
      if (failed(branch(loop, zero)))
        return signalPassFailure();
  }
};

} // namespace
