//===- SelectSchedule.cpp - Complete the schedule of a product ------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Schedule/Search.h"
#include "qgemm/Transforms/Product.h"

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
    if (!holdsProduct(getOperation()))
      return;
    if (expectedM < 0 || expectedM > maxExtent) {
      emitError(getOperation().getLoc())
          << "m is " << expectedM << ", but must be 0 to " << maxExtent;
      return signalPassFailure();
    }
    FailureOr<Product> product = readProduct(getOperation());
    if (failed(product))
      return signalPassFailure();

    MatmulOp matmul = product->matmul;
    llvm::Expected<std::vector<Schedule>> ranked = searchSchedules(
        product->problem, product->m.value_or(expectedM),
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
