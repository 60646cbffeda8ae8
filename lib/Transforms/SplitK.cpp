//===- SplitK.cpp - Share the sum among the blocks of a cluster -----------===//
//
// Warp w of block w % splits owns the rows that warp w computes in every block.
// So all blocks share the reduction and the epilogue, and no warp waits for a
// warp of its own block.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_SPLITKPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// Makes `loop` over work items run only its first trip. Mailboxes are used
/// once, so each item gets a cluster of its own.
static void keepFirstTrip(scf::ForOp loop) {
  IRRewriter rewriter(loop);
  rewriter.eraseOp(loop.getBody()->getTerminator());
  rewriter.inlineBlockBefore(loop.getBody(), loop, loop.getLowerBound());
  rewriter.eraseOp(loop);
}

/// The ops after `loop` that depend on its results, in order.
static SmallVector<Operation *> getEpilogue(scf::ForOp loop) {
  llvm::SetVector<Operation *> ops;
  ops.insert(loop);
  for (Operation *op = loop->getNextNode(); op; op = op->getNextNode())
    if (llvm::any_of(op->getOperands(), [&](Value operand) {
          return ops.contains(operand.getDefiningOp());
        }))
      ops.insert(op);
  return SmallVector<Operation *>(llvm::drop_begin(ops));
}

static void splitSum(func::FuncOp kernel, scf::ForOp loop, int splits) {
  int64_t warps = LaunchShape::get(kernel).threads / hopper::warpThreads;
  int64_t owned = llvm::divideCeilSigned(warps, splits);
  int64_t fragments = loop.getNumResults();
  int64_t letters = (splits - 1) * fragments;
  auto fragmentType = cast<FragmentType>(loop.getResultTypes().front());

  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), &kernel.front());
  auto inboxType = builder.getType<SharedType>(
      ArrayRef{owned * letters, FragmentType::warpHeight,
               fragmentType.getColumns()},
      builder.getF32Type(), 0);
  Value inbox = AllocOp::create(builder, inboxType, /*offset=*/nullptr);
  Value mailboxes = MailboxCreateOp::create(
      builder, builder.getType<MailboxesType>(owned), /*offset=*/nullptr);

  builder.setInsertionPoint(loop);
  Integer rank(builder, qthread::ReadOp::create(
                            builder, qthread::Register::ClusterRank));
  Integer steps(builder, loop.getUpperBound());
  loop.setLowerBound(steps * rank / splits);
  loop.setUpperBound(steps * (rank + 1) / splits);

  SmallVector<Operation *> epilogue = getEpilogue(loop);
  builder.setInsertionPoint(kernel.front().getTerminator());
  Integer warp(builder, WarpOp::create(builder));
  Integer owner = warp % splits;
  Integer mailbox = warp / splits;
  Integer firstLetter = mailbox * letters;
  auto branch =
      scf::IfOp::create(builder, owner.equals(rank), /*withElseRegion=*/true);

  builder.setInsertionPointToStart(branch.thenBlock());
  MailboxWaitOp::create(builder, mailboxes, mailbox,
                        letters * inboxType.getTileBytes());
  IRMapping totals;
  for (OpResult own : loop.getResults()) {
    Value total = own;
    for (int64_t letter = own.getResultNumber(); letter < letters;
         letter += fragments) {
      Value buffer = ViewOp::create(builder, inbox, firstLetter + letter);
      total = AddOp::create(builder, total,
                            ReceiveOp::create(builder, fragmentType, buffer));
    }
    totals.map(own, total);
  }
  for (Operation *op : epilogue)
    builder.clone(*op, totals);
  for (Operation *op : llvm::reverse(epilogue))
    op->erase();

  builder.setInsertionPointToStart(branch.elseBlock());
  Integer sender = rank - (owner < rank).widen();
  Integer letter = firstLetter + sender * fragments;
  for (OpResult own : loop.getResults())
    SendOp::create(
        builder, own,
        ViewOp::create(builder, inbox, letter + own.getResultNumber()),
        mailboxes, mailbox, owner);
}

/// Whether `loop` sums fragments over a fixed range from zero.
static bool isSum(scf::ForOp loop, int leastSteps) {
  return loop.getNumResults() > 0 && isZeroInteger(loop.getLowerBound()) &&
         isOneInteger(loop.getStep()) &&
         getConstantIntValue(loop.getUpperBound()).value_or(0) >= leastSteps &&
         llvm::all_equal(loop.getResultTypes()) &&
         llvm::all_of(loop.getInits(),
                      [](Value init) { return init.getDefiningOp<ZeroOp>(); });
}

namespace {

struct SplitK : qgemm::impl::SplitKPassBase<SplitK> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    int splits = getSchedule(kernel).splitK;
    if (splits == 1)
      return;
    LaunchShape launch = LaunchShape::get(kernel);
    SmallVector<scf::ForOp> loops = collect<scf::ForOp>(kernel);
    if (launch.clusterSize != 1 || loops.size() != 2 ||
        loops[0]->getParentOp() != kernel || loops[0].getNumResults() != 0 ||
        loops[1]->getParentOp() != loops[0] || !isSum(loops[1], splits)) {
      kernel.emitOpError() << "needs lone blocks that loop over tiles, and sum "
                           << splits << " or more steps for each, to split K";
      return signalPassFailure();
    }

    keepFirstTrip(loops[0]);
    splitSum(kernel, loops[1], splits);
    launch.clusterSize = splits;
    launch.persistent = false;
    launch.attachTo(kernel);
  }
};

} // namespace
