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

/// The products of a trip, if each is promoted and of tiles in shared memory.
static SmallVector<MmaIssueOp> findProducts(scf::ForOp loop) {
  SmallVector<MmaIssueOp> issues(loop.getOps<MmaIssueOp>());
  if (issues.size() != llvm::range_size(loop.getOps<PromoteOp>()) ||
      llvm::any_of(issues, [](MmaIssueOp issue) { return !issue.getRow(); }))
    issues.clear();
  return issues;
}

/// The most steps that gain by sharing a trip, each of so many `products`.
static unsigned countMostSteps(const Schedule &schedule, size_t products) {
  if (schedule.warpgroups == 2 && products == 1)
    return 4;
  // The largest tiles gain only over many waves, whose weights do not stream.
  bool isLarge = schedule.warpgroups > 1 && schedule.partials == 1 &&
                 schedule.tileM > 2 * hardware::mmaRows;
  return isLarge && !schedule.stream && products <= 2 ? 2 : 1;
}

static LogicalResult unroll(scf::ForOp loop, const Schedule &schedule) {
  size_t products = findProducts(loop).size();
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (products == 0 || !trips)
    return success();
  unsigned steps = countMostSteps(schedule, products);
  while (steps > 1 && (trips->ule(steps) || trips->urem(steps) != 0))
    steps /= 2;
  if (steps == 1)
    return success();
  if (failed(loopUnrollByFactor(loop, steps)))
    return failure();
  // Unless a product names the last one's registers, ptxas may start it before
  // that promotion, and spill.
  SmallVector<MmaIssueOp> issues = findProducts(loop);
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
    if (schedule.swap || schedule.getWidth() > widest)
      return;
    for (scf::ForOp loop : collect<scf::ForOp>(getOperation()))
      if (failed(unroll(loop, schedule)))
        return signalPassFailure();
  }
};

} // namespace
