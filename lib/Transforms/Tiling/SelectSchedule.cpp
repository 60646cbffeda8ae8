//===- SelectSchedule.cpp - Complete the schedule of a product ------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Schedule/Search.h"
#include "qgemm/Transforms/FusionGroup.h"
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

  void runOnOperation() override {
    if (!holdsSource(getOperation()))
      return;
    if (expectedM < 0 || expectedM > maxExtent) {
      emitError(getOperation().getLoc())
          << "m is " << expectedM << ", but must be 0 to " << maxExtent;
      return signalPassFailure();
    }
    FailureOr<FusionGroup> group = readKernel(getOperation());
    FailureOr<Target> target =
        chooseTarget(getOperation(), arch, capability, multiprocessors);
    if (failed(group) || failed(target))
      return signalPassFailure();

    if (!arch.empty())
      getOperation()->setAttr(QGemmDialect::architectureName,
                              StringAttr::get(&getContext(), arch));
    MatmulOp matmul = group->matmul;
    if (!group->gemm)
      return;
    // A stack's type gives only its capacity.
    int64_t m = group->m.value_or(expectedM);
    if (group->gemm->moeLayout == MoeLayout::Masked)
      m = std::min<int64_t>(m, expectedM);
    ScheduleAttr given =
        matmul.getSchedule().value_or(getOpenSchedule(&getContext()));
    llvm::Expected<std::vector<Schedule>> ranked =
        searchSchedules(*group->gemm, m, given, *target);
    if (!ranked) {
      matmul.emitOpError("cannot be scheduled: ")
          << toString(ranked.takeError());
      return signalPassFailure();
    }
    matmul.setScheduleAttr(trimRing(*group->gemm, given, ranked->front())
                               .getAttribute(&getContext()));
  }
};

} // namespace
