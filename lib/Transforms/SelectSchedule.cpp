//===- SelectSchedule.cpp - Complete the schedule of a product ------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Schedule/Search.h"
#include "qgemm/Transforms/Chain.h"

namespace qgemm {
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;

namespace {

struct SelectSchedule : qgemm::impl::SelectSchedulePassBase<SelectSchedule> {
  using Base::Base;

  void runOnOperation() override {
    if (!holdsChain(getOperation()))
      return;
    if (expectedM < 0 || expectedM > maxExtent) {
      emitError(getOperation().getLoc())
          << "m is " << expectedM << ", but must be 0 to " << maxExtent;
      return signalPassFailure();
    }
    FailureOr<Chain> chain = readChain(getOperation());
    if (failed(chain))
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
        matmul.getSchedule().value_or(getOpenSchedule(&getContext())));
    if (!ranked) {
      matmul.emitOpError("cannot be scheduled: ")
          << toString(ranked.takeError());
      return signalPassFailure();
    }
    matmul.setScheduleAttr(ranked->front().getAttribute(&getContext()));
  }
};

} // namespace
