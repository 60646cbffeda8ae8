//===- UnrollSteps.cpp - Two steps of K in each trip ----------------------===//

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

static LogicalResult unroll(scf::ForOp loop) {
  if (failed(loopUnrollByFactor(loop, 2)))
    return failure();
  // Unless the second product names the first one's registers, ptxas may start
  // it before that promotion, and spill.
  MmaIssueOp second = collect<MmaIssueOp>(loop).back();
  second.getAccumulatorMutable().assign(
      collect<PromoteOp>(loop).front().getPartial());
  second.setOverwrite(true);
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
      if (std::optional<APInt> trips = loop.getStaticTripCount();
          trips && trips->ugt(2) && trips->urem(2) == 0 &&
          hasShortTrips(loop) && failed(unroll(loop)))
        return signalPassFailure();
  }
};

} // namespace
