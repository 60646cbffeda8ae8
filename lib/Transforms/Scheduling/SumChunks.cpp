//===- SumChunks.cpp - Sum the chunks of K one after another --------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_SUMCHUNKSPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static LogicalResult nest(scf::ForOp loop, int64_t chunkSteps) {
  if (!isSumFromZero(loop))
    return loop.emitOpError("must sum fragments from zero, to have chunks");

  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  SmallVector<Value> zeros;
  for (Type type : loop.getResultTypes())
    zeros.push_back(ZeroOp::create(builder, type));
  auto chunks =
      scf::ForOp::create(builder, loop.getLowerBound(), loop.getUpperBound(),
                         Integer(builder, chunkSteps), zeros);
  loop.replaceAllUsesWith(chunks);

  builder.setInsertionPointToStart(chunks.getBody());
  Integer first(builder, chunks.getInductionVar());
  loop.setLowerBound(first);
  loop.setUpperBound((first + chunkSteps).min(chunks.getUpperBound()));
  for (OpOperand &init : loop.getInitArgsMutable())
    init.set(builder.clone(*init.get().getDefiningOp())->getResult(0));
  loop->moveBefore(chunks.getBody(), chunks.getBody()->end());

  SmallVector<Value> totals;
  for (auto [total, sum] :
       llvm::zip_equal(chunks.getRegionIterArgs(), loop.getResults()))
    totals.push_back(AddOp::create(builder, total, sum));
  scf::YieldOp::create(builder, totals);
  return success();
}

namespace {

struct SumChunks : qgemm::impl::SumChunksPassBase<SumChunks> {
  void runOnOperation() override {
    for (scf::ForOp loop : collect<scf::ForOp>(getOperation()))
      if (std::optional<int64_t> chunkSteps = takeChunkSteps(loop);
          chunkSteps && failed(nest(loop, *chunkSteps)))
        return signalPassFailure();
  }
};

} // namespace
