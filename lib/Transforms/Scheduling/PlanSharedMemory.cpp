//===- PlanSharedMemory.cpp - Lay out shared memory -----------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

#include "llvm/ADT/TypeSwitch.h"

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

/// The allocation of the products' wide operand, if a ring fills it.
static Operation *findWideTiles(func::FuncOp kernel) {
  Operation *found = nullptr;
  kernel.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<MmaIssueOp, MmaSyncOp>(
        [&](auto mma) { found = getAllocation(mma.getRhs()).getDefiningOp(); });
  });
  return collect<RingCreateOp>(kernel).empty() ? nullptr : found;
}

/// Holds each warp back from the branch that has `send`, until all of the
/// cluster's have come that far.
static void meetBefore(SendOp send, uint32_t blocks) {
  auto kernel = send->getParentOfType<func::FuncOp>();
  uint32_t warps = collect<RingCreateOp>(kernel).front().getReaders();
  ImplicitLocOpBuilder builder(send.getLoc(),
                               send.getMailboxes().getDefiningOp());
  Value mailbox = MailboxCreateOp::create(
      builder, builder.getType<MailboxesType>(1),
      builder.getI32IntegerAttr(static_cast<int32_t>(blocks * warps)),
      /*offset=*/nullptr);
  builder.setInsertionPoint(send->getParentOp());
  MailboxMeetOp::create(builder, mailbox, blocks);
}

/// Gives each its offset, and returns where the last ends.
static int64_t place(ArrayRef<Allocation> allocations) {
  // Each size is a multiple of its alignment, so this order needs no padding.
  std::multimap<int64_t, Allocation, std::greater<>> byAlignment;
  for (const Allocation &allocation : allocations)
    byAlignment.emplace(allocation.alignment, allocation);
  int64_t end = 0;
  for (const Allocation &allocation : llvm::make_second_range(byAlignment)) {
    allocation.op->setAttr(
        "offset",
        Builder(allocation.op).getI32IntegerAttr(static_cast<int32_t>(end)));
    end += allocation.bytes;
  }
  return end;
}

/// As `place`, with `inbox` over `spent`.
static int64_t placeOverlaid(SmallVector<Allocation> allocations,
                             Operation *inbox, Operation *spent) {
  auto find = [&](Operation *op) {
    return llvm::find_if(allocations,
                         [&](const Allocation &each) { return each.op == op; });
  };
  Allocation &host = *find(spent);
  host.bytes = std::max<int64_t>(
      host.bytes, llvm::alignToPowerOf2(find(inbox)->bytes, host.alignment));
  allocations.erase(find(inbox));
  int64_t end = place(allocations);
  inbox->setAttr("offset", spent->getAttr("offset"));
  return end;
}

namespace {

struct PlanSharedMemory
    : qgemm::impl::PlanSharedMemoryPassBase<PlanSharedMemory> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    int64_t end = place(findAllocations(kernel));
    if (end == 0)
      return;

    LaunchShape launch = LaunchShape::get(kernel);
    int limit = getArchitecture(kernel).getSharedLimit(launch.occupancy);
    SmallVector<SendOp> sends = collect<SendOp>(kernel);
    if (Operation *spent = findWideTiles(kernel);
        end > limit && spent && !sends.empty()) {
      meetBefore(sends.front(), launch.clusterSize);
      end = placeOverlaid(
          findAllocations(kernel),
          getAllocation(sends.front().getBuffer()).getDefiningOp(), spent);
    }
    if (end > limit) {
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
