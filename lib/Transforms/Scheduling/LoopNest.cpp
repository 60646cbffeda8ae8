//===- LoopNest.cpp - Carrying values through nested loops ----------------===//

#include "LoopNest.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace qgemm;

LoopNest::LoopNest(Operation *op) {
  while (auto loop = dyn_cast<scf::ForOp>(op->getParentOp())) {
    loops.insert(loops.begin(), loop);
    op = loop;
  }
}

SmallVector<Value> LoopNest::carryIn(ValueRange values) {
  for (scf::ForOp &loop : loops) {
    IRRewriter rewriter(loop);
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(
        rewriter, values, /*replaceInitOperandUsesInLoop=*/false));
    values = loop.getRegionIterArgs().take_back(values.size());
  }
  return values;
}

SmallVector<Value> LoopNest::carryOut(ValueRange values) const {
  for (scf::ForOp loop : llvm::reverse(loops)) {
    Operation *yield = loop.getBody()->getTerminator();
    yield->setOperands(yield->getNumOperands() - values.size(), values.size(),
                       values);
    values = loop.getResults().take_back(values.size());
  }
  return values;
}
