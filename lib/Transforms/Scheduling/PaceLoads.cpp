//===- PaceLoads.cpp - Keep DRAM's queues short at a launch's start -------===//

#include "qgemm/Transforms/Passes.h"

#include "LoopNest.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_PACELOADSPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// The launch's loads lead DRAM by a slot and so much, which hides its latency.
static constexpr int leadKiB = 512;
/// Keeps the time within 32 bits.
static constexpr int mostKiB = 256 << 10;

static void pace(RingFillOp fill, const Schedule &schedule) {
  Value streams;
  bool isDecoded = false;
  int64_t bytes = 0;
  for (CopyOp copy : fill.getOps<CopyOp>()) {
    bytes += copy.getDestination().getType().getTileBytes();
    if (copy.getStreams()) {
      streams = copy.getStreams();
      isDecoded =
          llvm::any_of(getAccesses(getAllocation(copy.getDestination())),
                       llvm::IsaPred<DecodeOp>);
    }
    copy.getStreamsMutable().clear();
  }
  auto loop = dyn_cast<scf::ForOp>(fill->getParentOp());
  if (!streams || !loop)
    return;

  // Later tiles count from this too, and so never wait.
  ImplicitLocOpBuilder builder(fill.getLoc(), LoopNest(fill).getOutermost());
  Value start = qthread::ClockOp::create(builder);

  // After the fill, so that nothing delays the first.
  builder.setInsertionPointAfter(fill);
  Integer blocks =
      (Integer(builder, streams) * schedule.splitK)
          .min(schedule.target.card.multiprocessors * schedule.occupancy);
  Integer perTrip = blocks * bytes / 1024;
  Integer trip =
      Integer(builder, loop.getInductionVar()) - loop.getLowerBound();
  auto wait = [&] {
    Integer asked = ((trip + 1) * perTrip).min(mostKiB);
    PaceOp::create(builder, asked.max(leadKiB) - leadKiB, start);
  };
  // Products that decode nothing soon catch up, and then only lose by a wait.
  if (isDecoded)
    wait();
  else
    emitIf(builder, trip < schedule.stages, wait);
}

namespace {

struct PaceLoads : qgemm::impl::PaceLoadsPassBase<PaceLoads> {
  void runOnOperation() override {
    for (RingFillOp fill : collect<RingFillOp>(getOperation()))
      pace(fill, getSchedule(getOperation()));
  }
};

} // namespace
