//===- PlanSharedMemory.cpp - Lay out shared memory -----------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

#include <map>

namespace qgemm {
#define GEN_PASS_DEF_PLANSHAREDMEMORYPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

namespace {

struct Allocation {
  Operation *op;
  int64_t bytes;
  int64_t alignment;
};

} // namespace

static SmallVector<Allocation> findAllocations(func::FuncOp kernel) {
  constexpr int64_t barrier = hardware::barrierBytes;
  SmallVector<Allocation> allocations;
  kernel.walk([&](Operation *op) {
    if (auto alloc = dyn_cast<AllocOp>(op)) {
      SharedType type = alloc.getType();
      allocations.push_back(
          {op, type.getCount() * type.getTileStride(), type.getAlignment()});
    } else if (auto ring = dyn_cast<RingCreateOp>(op)) {
      allocations.push_back(
          {op, 2 * barrier * ring.getType().getDepth(), barrier});
    } else if (auto mailboxes = dyn_cast<MailboxCreateOp>(op)) {
      allocations.push_back(
          {op, barrier * mailboxes.getType().getCount(), barrier});
    }
  });
  return allocations;
}

namespace {

struct PlanSharedMemory
    : qgemm::impl::PlanSharedMemoryPassBase<PlanSharedMemory> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<Allocation> allocations = findAllocations(kernel);
    if (allocations.empty())
      return;

    // Each size is a multiple of its alignment, so this order needs no padding.
    std::multimap<int64_t, Allocation, std::greater<>> byAlignment;
    for (const Allocation &allocation : allocations)
      byAlignment.emplace(allocation.alignment, allocation);
    int64_t end = 0;
    for (const Allocation &allocation : llvm::make_second_range(byAlignment)) {
      allocation.op->setAttr("offset", Builder(kernel).getI32IntegerAttr(
                                           static_cast<int32_t>(end)));
      end += allocation.bytes;
    }

    LaunchShape launch = LaunchShape::get(kernel);
    if (int limit = getArchitecture(kernel).getSharedLimit(launch.occupancy);
        end > limit) {
      kernel.emitOpError() << "needs " << end
                           << " bytes of shared memory, but a block has "
                           << limit;
      return signalPassFailure();
    }
    launch.sharedBytes = static_cast<int>(end);
    launch.attachTo(kernel);
  }
};

} // namespace
