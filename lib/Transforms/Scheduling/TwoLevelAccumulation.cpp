//===- TwoLevelAccumulation.cpp - Promote partial sums to FP32 ------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_TWOLEVELACCUMULATIONPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static void promoteEvery(uint32_t interval, MmaOp mma) {
  ImplicitLocOpBuilder builder(mma.getLoc(), mma);
  // A decoded operand is multiplied whole.
  if (!mma.getRow())
    interval = mma.getEnd();
  Value total = mma.getAccumulator();
  if (!total)
    total = ZeroOp::create(builder, mma.getType());
  FragmentType partialType = mma.getRhs().getType().getElementType().isInteger()
                                 ? mma.getType().getInteger()
                                 : mma.getType();
  for (uint32_t begin = mma.getBegin(); begin < mma.getEnd();
       begin += interval) {
    Value partial = MmaOp::create(
        builder, partialType, mma.getLhs(), mma.getRow(), mma.getRhs(), begin,
        std::min(begin + interval, mma.getEnd()), /*accumulator=*/nullptr,
        /*scales=*/{});
    total = PromoteOp::create(builder, total, partial, mma.getScales());
  }
  mma.replaceAllUsesWith(total);
  mma.erase();
}

namespace {

struct TwoLevelAccumulation
    : qgemm::impl::TwoLevelAccumulationPassBase<TwoLevelAccumulation> {
  void runOnOperation() override {
    int interval = getSchedule(getOperation()).promote;
    if (interval == 0)
      return;
    for (MmaOp mma : collect<MmaOp>(getOperation()))
      if (!mma.getType().getIsInteger() &&
          (mma.getAccumulator() || !mma.getScales().empty()))
        promoteEvery(interval, mma);
  }
};

} // namespace
