//===- Slice.cpp - The part of a loop nest that some ops need -------------===//

#include "Slice.h"

using namespace mlir;
using namespace qgemm;

void Slice::add(Operation *op) {
  if (!scope.findAncestorOpInBlock(*op) || !ops.insert(op).second)
    return;
  add(op->getParentOp());
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (Value bound :
         {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()})
      add(bound);
    return;
  }
  op->walk([&](Operation *nested) {
    for (Value operand : nested->getOperands())
      add(operand);
  });
}

void Slice::add(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *owner =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  add(owner);
  auto loop = dyn_cast<scf::ForOp>(owner);
  if (!loop || !ops.contains(loop) || value == loop.getInductionVar())
    return;
  if (!argument)
    argument = loop.getTiedLoopRegionIterArg(cast<OpResult>(value));
  if (carried.insert(argument).second) {
    add(loop.getTiedLoopInit(argument)->get());
    add(loop.getTiedLoopYieldedValue(argument)->get());
  }
}

void Slice::cloneLoop(scf::ForOp loop, OpBuilder &builder,
                      IRMapping &mapping) const {
  SmallVector<BlockArgument> kept;
  SmallVector<Value> inits;
  for (auto [argument, init] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getInits())) {
    if (carried.contains(argument)) {
      kept.push_back(argument);
      inits.push_back(mapping.lookupOrDefault(init));
    }
  }
  auto copy = scf::ForOp::create(
      builder, loop.getLoc(), mapping.lookupOrDefault(loop.getLowerBound()),
      mapping.lookupOrDefault(loop.getUpperBound()),
      mapping.lookupOrDefault(loop.getStep()), inits,
      [&](OpBuilder &inner, Location location, Value index,
          ValueRange arguments) {
        mapping.map(loop.getInductionVar(), index);
        mapping.map(kept, arguments);
        cloneOps(*loop.getBody(), inner, mapping);
        SmallVector<Value> next;
        for (BlockArgument argument : kept)
          next.push_back(mapping.lookupOrDefault(
              loop.getTiedLoopYieldedValue(argument)->get()));
        scf::YieldOp::create(inner, location, next);
      });
  for (auto [argument, result] : llvm::zip_equal(kept, copy.getResults()))
    mapping.map(loop.getTiedLoopResult(argument), result);
}

void Slice::cloneOps(Block &block, OpBuilder &builder,
                     IRMapping &mapping) const {
  for (Operation &op : block) {
    if (!ops.contains(&op))
      continue;
    if (auto loop = dyn_cast<scf::ForOp>(op))
      cloneLoop(loop, builder, mapping);
    else
      builder.clone(op, mapping);
  }
}

void Slice::clone(OpBuilder &builder, IRMapping mapping) const {
  cloneOps(scope, builder, mapping);
}
