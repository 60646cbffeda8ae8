//===- PlaceScales.cpp - Hoist scales out of the sum ----------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_PLACESCALESPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// The load in `loop` that writes `tile`, if it is the only one and loads the
/// same values on every trip.
static Operation *findInvariantLoad(scf::ForOp loop, Value tile) {
  SmallVector<Operation *> loads(llvm::make_filter_range(
      tile.getUsers(), [](Operation *user) { return !isa<SpreadOp>(user); }));
  if (loads.size() != 1 || loads[0]->getParentOp() != loop ||
      !getLoadedMatrix(loads[0]))
    return nullptr;
  bool isInvariant = llvm::all_of(loads[0]->getOperands(), [&](Value operand) {
    return loop.isDefinedOutsideOfLoop(operand) ||
           operand.getDefiningOp<arith::ConstantOp>();
  });
  return isInvariant ? loads[0] : nullptr;
}

/// The products that one of `loop`'s results is the sum of. Empty if the result
/// is anything else.
static SmallVector<MmaOp> getTerms(scf::ForOp loop, OpResult result) {
  BlockArgument start = loop.getTiedLoopRegionIterArg(result);
  if (!loop.getTiedLoopInit(start)->get().getDefiningOp<ZeroOp>())
    return {};
  SmallVector<MmaOp> terms;
  for (Value sum = loop.getTiedLoopYieldedValue(start)->get(); sum != start;) {
    auto mma = sum.getDefiningOp<MmaOp>();
    if (!mma || !sum.hasOneUse() || !mma.getAccumulator())
      return {};
    terms.push_back(mma);
    sum = mma.getAccumulator();
  }
  return start.hasOneUse() ? terms : SmallVector<MmaOp>();
}

/// Takes out of `terms` the scales that all of them share on every trip.
static SmallVector<Value> factorOut(scf::ForOp loop, ArrayRef<MmaOp> terms) {
  SmallVector<Value> common;
  for (Value scale : llvm::to_vector(MmaOp(terms.front()).getScales())) {
    auto spread = scale.getDefiningOp<SpreadOp>();
    auto hasScale = [&](MmaOp mma) {
      return llvm::is_contained(mma.getScales(), scale);
    };
    if (!spread || spread.getSkip() || spread.getUntil() ||
        !findInvariantLoad(loop, spread.getSource()) ||
        (spread.getFirst() &&
         !loop.isDefinedOutsideOfLoop(spread.getFirst())) ||
        !llvm::all_of(terms, hasScale))
      continue;
    common.push_back(scale);
    for (MmaOp mma : terms)
      mma.getScalesMutable().erase(llvm::find(mma.getScales(), scale) -
                                   mma.getScales().begin());
  }
  return common;
}

static void placeScales(scf::ForOp loop) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop.getContext());
  builder.setInsertionPointAfter(loop);
  llvm::SetVector<Operation *> moved;
  for (OpResult result : loop.getResults()) {
    SmallVector<MmaOp> terms = getTerms(loop, result);
    SmallVector<Value> scales;
    if (!terms.empty())
      scales = factorOut(loop, terms);
    if (scales.empty())
      continue;
    for (Value &scale : scales) {
      moved.insert(scale.getDefiningOp());
      scale = builder.clone(*scale.getDefiningOp())->getResult(0);
    }
    auto scaled = ScaleOp::create(builder, result, scales);
    result.replaceAllUsesExcept(scaled, scaled);
  }

  for (Operation *spread : moved) {
    if (Operation *load = findInvariantLoad(loop, spread->getOperand(0))) {
      for (Value operand : load->getOperands())
        if (!loop.isDefinedOutsideOfLoop(operand))
          operand.getDefiningOp()->moveBefore(loop);
      load->moveBefore(loop);
    }
    if (spread->use_empty())
      spread->erase();
  }
}

namespace {

struct PlaceScales : qgemm::impl::PlaceScalesPassBase<PlaceScales> {
  void runOnOperation() override {
    llvm::for_each(collect<scf::ForOp>(getOperation()), placeScales);
  }
};

} // namespace
