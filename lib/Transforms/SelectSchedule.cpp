//===- SelectSchedule.cpp - Complete the schedule of a product ------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Schedule/Search.h"
#include "qgemm/Transforms/Chain.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;

namespace {

struct SelectSchedule : qgemm::impl::SelectSchedulePassBase<SelectSchedule> {
  using Base::Base;

  FailureOr<Target> chooseTarget() {
    func::FuncOp function = getOperation();
    if (!arch.empty()) {
      if (auto found = findArchitecture(arch); found.failed())
        return emitError(function.getLoc(), found.getFailure().message);
      function->setAttr(QGemmDialect::architectureName,
                        StringAttr::get(&getContext(), arch));
    }
    Target target{&getArchitecture(function)};
    if (capability != 0)
      target.card.capability = capability;
    if (multiprocessors != 0)
      target.card.multiprocessors = multiprocessors;
    if (!target.architecture->runsOn(target.card.capability) ||
        target.card.multiprocessors < 1)
      return emitError(function.getLoc(), "that card cannot run ")
             << target.architecture->name;
    return target;
  }

  void runOnOperation() override {
    if (!holdsChain(getOperation()))
      return;
    if (expectedM < 0 || expectedM > maxExtent) {
      emitError(getOperation().getLoc())
          << "m is " << expectedM << ", but must be 0 to " << maxExtent;
      return signalPassFailure();
    }
    FailureOr<Chain> chain = readChain(getOperation());
    FailureOr<Target> target = chooseTarget();
    if (failed(chain) || failed(target))
      return signalPassFailure();

    MatmulOp matmul = chain->matmul;
    if (!matmul)
      return;
    // A stack's type gives only its capacity.
    int64_t m = chain->m.value_or(expectedM);
    if (chain->problem.grouping == Grouping::Masked)
      m = std::min<int64_t>(m, expectedM);
    llvm::Expected<std::vector<Schedule>> ranked = searchSchedules(
        chain->problem, m,
        matmul.getSchedule().value_or(getOpenSchedule(&getContext())), *target);
    if (!ranked) {
      matmul.emitOpError("cannot be scheduled: ")
          << toString(ranked.takeError());
      return signalPassFailure();
    }
    matmul.setScheduleAttr(ranked->front().getAttribute(&getContext()));
  }
};

} // namespace
