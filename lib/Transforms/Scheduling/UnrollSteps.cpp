//===- UnrollSteps.cpp - Several steps of K in each trip ------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

#include "mlir/Dialect/SCF/Utils/Utils.h"

namespace qgemm {
#define GEN_PASS_DEF_UNROLLSTEPSPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// Whether a trip is one promoted product of tiles in shared memory.
static bool hasShortTrips(scf::ForOp loop) {
  auto issues = loop.getOps<MmaIssueOp>();
  if (!llvm::hasSingleElement(issues) || loop.getOps<PromoteOp>().empty())
    return false;
  MmaIssueOp issue = *issues.begin();
  return issue.getRow() && !issue.getAccumulator();
}

/// Four or two, if they divide the steps and leave a loop. Otherwise one.
static unsigned countTogether(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  for (unsigned steps : {4, 2})
    if (trips && trips->ugt(steps) && trips->urem(steps) == 0)
      return steps;
  return 1;
}

static LogicalResult unroll(scf::ForOp loop, unsigned steps) {
  if (failed(loopUnrollByFactor(loop, steps)))
    return failure();
  // Unless a product names the last one's registers, ptxas may start it before
  // that promotion, and spill.
  SmallVector<MmaIssueOp> issues = collect<MmaIssueOp>(loop);
  for (auto [last, issue] :
       llvm::zip(collect<PromoteOp>(loop), llvm::drop_begin(issues))) {
    issue.getAccumulatorMutable().assign(last.getPartial());
    issue.setOverwrite(true);
  }
  return success();
}

namespace {

struct UnrollSteps : qgemm::impl::UnrollStepsPassBase<UnrollSteps> {
  void runOnOperation() override {
    Schedule schedule = getSchedule(getOperation());
    // A wider sum and its partial leave no register for a second step's slot.
    constexpr int widest = 200;
    if (schedule.swap || schedule.warpgroups != 2 ||
        schedule.getWidth() > widest)
      return;
    for (scf::ForOp loop : collect<scf::ForOp>(getOperation()))
      if (unsigned steps = countTogether(loop);
          steps > 1 && hasShortTrips(loop) && failed(unroll(loop, steps)))
        return signalPassFailure();
  }
};

} // namespace
