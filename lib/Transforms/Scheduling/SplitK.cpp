//===- SplitK.cpp - Share the sum among several blocks --------------------===//
//
// Warp w of every team of every block sums the same rows. In a cluster, their
// owner is in block w % splits, so that all blocks share the reduction and the
// epilogue. Warps that must finish together are all in the first team of the
// first block. Without clusters, the owner is whichever arrives last.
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

/// Makes `loop` over work items run only for `item`. Mailboxes and counters are
/// used once, so each item gets blocks of its own.
static void keepOneTrip(scf::ForOp loop, Value item) {
  IRRewriter rewriter(loop);
  // Where only the device counts the items, a launch has blocks to spare.
  if (!loop->getBlock()->getOps<CountTilesOp>().empty()) {
    ImplicitLocOpBuilder builder(loop.getLoc(), loop);
    loop.getInductionVar().replaceAllUsesWith(item);
    loop.setUpperBound((Integer(builder, item) < loop.getUpperBound()).widen());
    loop.setLowerBound(Integer(builder, 0));
    loop.setStep(Integer(builder, 1));
    return;
  }
  rewriter.eraseOp(loop.getBody()->getTerminator());
  rewriter.inlineBlockBefore(loop.getBody(), loop, item);
  rewriter.eraseOp(loop);
}

/// The ops after `loop` that depend on its results, in order. After a barrier,
/// any may.
static SmallVector<Operation *> getEpilogue(scf::ForOp loop) {
  llvm::SetVector<Operation *> ops;
  ops.insert(loop);
  bool isPastBarrier = false;
  for (Operation *op = loop->getNextNode(); op->getNextNode();
       op = op->getNextNode()) {
    isPastBarrier |= isa<qthread::SyncFirstOp>(op);
    if (isPastBarrier || llvm::any_of(op->getOperands(), [&](Value operand) {
          return ops.contains(operand.getDefiningOp());
        }))
      ops.insert(op);
  }
  return SmallVector<Operation *>(llvm::drop_begin(ops));
}

/// Moves `epilogue` to the builder, where it takes `totals`.
static void moveEpilogue(OpBuilder &builder, ArrayRef<Operation *> epilogue,
                         IRMapping &totals) {
  for (Operation *op : epilogue)
    builder.clone(*op, totals);
  for (Operation *op : llvm::reverse(epilogue))
    op->erase();
}

namespace {

/// How the steps of K are shared.
struct Shares {
  int splits;
  int teams;
  /// If set, each share is one run of so many steps. Otherwise blocks share
  /// evenly, and their teams take turns.
  std::optional<int64_t> chunkSteps;

  int count() const { return splits * teams; }
};

} // namespace

/// Leaves `loop` the trips of block `rank`. With chunks, those are the steps of
/// its first team.
static void takeShare(scf::ForOp loop, Value rank, Shares shares) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Integer steps(builder, loop.getUpperBound());
  if (shares.chunkSteps) {
    Integer first =
        Integer(builder, rank) * (shares.teams * *shares.chunkSteps);
    loop.setLowerBound(first);
    loop.setUpperBound((first + *shares.chunkSteps).min(steps));
    return;
  }
  steps = steps.divideCeil(shares.teams);
  loop.setLowerBound(steps * rank / shares.splits);
  loop.setUpperBound(steps * (Integer(builder, rank) + 1) / shares.splits);
}

/// Makes each trip of `loop` load a step for every team, and read its team's.
static void dealSteps(scf::ForOp loop, Shares shares, Value team) {
  Block &body = *loop.getBody();
  SmallVector<Operation *> loading;
  for (Operation &op : body)
    if (getLoadedMatrix(&op))
      loading.assign(llvm::pointer_iterator(body.begin()),
                     llvm::pointer_iterator(std::next(op.getIterator())));
  SmallVector<Operation *> loads(llvm::make_filter_range(
      loading, [](Operation *op) { return bool(getLoadedMatrix(op)); }));

  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  builder.setInsertionPointToStart(&body);
  SmallVector<Value> arrays;
  for (Operation *load : loads) {
    auto tile = cast<TypedValue<SharedType>>(getLoadedTile(load).get());
    tile.setType(tile.getType().getArray(shares.teams));
    auto own = ViewOp::create(builder, tile, team);
    tile.replaceAllUsesExcept(own, own);
    arrays.push_back(tile);
  }

  for (int index = 0; index < shares.teams; ++index) {
    Integer trip(builder, loop.getInductionVar());
    Value step = shares.chunkSteps ? trip + index * *shares.chunkSteps
                                   : trip * shares.teams + index;
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), step);
    for (auto [load, array] : llvm::zip_equal(loads, arrays))
      mapping.map(
          getLoadedTile(load).get(),
          ViewOp::create(builder, array, Integer(builder, index)).getResult());
    for (Operation *op : loading)
      builder.clone(*op, mapping);
  }
  for (Operation *load : loads)
    load->erase();
}

/// Makes each further set of `warps` act like the first. Returns the executing
/// warp's set.
static Value formTeams(func::FuncOp kernel, int64_t warps) {
  SmallVector<WarpOp> reads = collect<WarpOp>(kernel);
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  Integer warp(builder, WarpOp::create(builder));
  Value inTeam = warp % warps;
  Value team = warp / warps;
  for (WarpOp read : reads) {
    read.replaceAllUsesWith(inTeam);
    read.erase();
  }
  return team;
}

/// Leaves it to the first team to write the tiles that all read after `loop`.
static void shareSetTiles(scf::ForOp loop, int teams, Value team) {
  for (Operation &op :
       llvm::make_range(loop->getBlock()->begin(), loop->getIterator())) {
    if (auto barrier = dyn_cast<qthread::SyncFirstOp>(op))
      barrier.setWarps(barrier.getWarps() * teams);
    auto branch = dyn_cast<scf::IfOp>(op);
    if (!branch || collect<SetOp>(branch).empty())
      continue;
    ImplicitLocOpBuilder builder(branch.getLoc(), branch);
    branch.getConditionMutable().set(Integer(builder, team).equals(0) &
                                     branch.getCondition());
  }
}

/// Adds `own`, which is the sum of share `self`, and those of the others.
static Value addShares(ImplicitLocOpBuilder &builder, Shares shares, Value own,
                       Integer self, function_ref<Value(int)> receive) {
  // The first two may change places.
  bool isAnyOrder = !shares.chunkSteps || shares.count() == 2;
  Value total = isAnyOrder ? own : receive(0);
  for (int next = isAnyOrder ? 0 : 1; next < shares.count(); ++next) {
    if (!isAnyOrder) {
      auto turn =
          scf::IfOp::create(builder, own.getType(), self.max(1).equals(next),
                            /*withElseRegion=*/true);
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(turn.thenBlock());
      scf::YieldOp::create(builder,
                           AddOp::create(builder, total, own).getResult());
      builder.setInsertionPointToStart(turn.elseBlock());
      scf::YieldOp::create(builder, total);
      total = turn.getResult(0);
    }
    if (next + 1 < shares.count())
      total = AddOp::create(builder, total, receive(next));
  }
  if (!shares.chunkSteps)
    return total;
  // A total that starts from +0 is never -0.
  auto column = builder.getType<FragmentType>(FragmentType::height, 1, false);
  return AddOp::create(
      builder, total,
      SplatOp::create(builder, column, builder.getF32FloatAttr(0)));
}

static void splitInCluster(func::FuncOp kernel, scf::ForOp items,
                           scf::ForOp loop, Shares shares) {
  int splits = shares.splits;
  int teams = shares.teams;
  keepOneTrip(items, items.getLowerBound());
  int64_t warps = LaunchShape::get(kernel).threads / hardware::warpThreads;
  Value team;
  if (teams > 1) {
    team = formTeams(kernel, warps);
    dealSteps(loop, shares, team);
    shareSetTiles(loop, teams, team);
  }

  SmallVector<Operation *> epilogue = getEpilogue(loop);
  bool isTogether = llvm::any_of(epilogue, llvm::IsaPred<qthread::SyncFirstOp>);
  int owners = isTogether ? 1 : splits;
  int64_t owned = llvm::divideCeilSigned(warps, owners);
  int64_t fragments = loop.getNumResults();
  int64_t partials = (shares.count() - 1) * fragments;
  auto fragmentType = cast<FragmentType>(loop.getResultTypes().front());

  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), &kernel.front());
  auto inboxType = builder.getType<SharedType>(
      ArrayRef{owned * partials, FragmentType::warpHeight,
               fragmentType.getColumns()},
      fragmentType.getElementType(), 0);
  Value inbox = AllocOp::create(builder, inboxType, /*offset=*/nullptr);
  Value mailboxes =
      MailboxCreateOp::create(builder, builder.getType<MailboxesType>(owned),
                              /*warps=*/nullptr, /*offset=*/nullptr);

  builder.setInsertionPoint(loop);
  Integer rank(builder, qthread::ReadOp::create(
                            builder, qthread::Register::ClusterRank));
  takeShare(loop, rank, shares);

  builder.setInsertionPoint(loop->getBlock()->getTerminator());
  Integer warp(builder, WarpOp::create(builder));
  if (team)
    warp = warp % warps;
  Integer ownerRank = warp % owners;
  Integer mailbox = warp / owners;
  Integer firstPartial = mailbox * partials;
  Integer self = team ? rank * teams + team : rank;
  Integer owner =
      team && !isTogether ? ownerRank * teams + mailbox % teams : ownerRank;
  auto branch =
      scf::IfOp::create(builder, owner.equals(self), /*withElseRegion=*/true);

  builder.setInsertionPointToStart(branch.thenBlock());
  MailboxWaitOp::create(builder, mailboxes, mailbox,
                        partials * inboxType.getTileBytes());
  IRMapping totals;
  for (OpResult own : loop.getResults()) {
    auto receive = [&](int sender) -> Value {
      int64_t partial = sender * fragments + own.getResultNumber();
      Value buffer = ViewOp::create(builder, inbox, firstPartial + partial);
      return ReceiveOp::create(builder, fragmentType, buffer);
    };
    totals.map(own, addShares(builder, shares, own, self, receive));
  }
  moveEpilogue(builder, epilogue, totals);

  builder.setInsertionPointToStart(branch.elseBlock());
  Integer sender = self - (owner < self).widen();
  Integer partial = firstPartial + sender * fragments;
  for (OpResult own : loop.getResults())
    SendOp::create(
        builder, own,
        ViewOp::create(builder, inbox, partial + own.getResultNumber()),
        mailboxes, mailbox, ownerRank);
}

/// Returns the scratch space that an item takes.
static int64_t splitInMemory(func::FuncOp kernel, scf::ForOp items,
                             scf::ForOp loop, int splits) {
  ImplicitLocOpBuilder builder(loop.getLoc(), items);
  Integer block(builder, items.getLowerBound());
  Integer item = block / splits;
  Integer rank = block % splits;
  keepOneTrip(items, item);
  takeShare(loop, rank, {splits, 1, std::nullopt});

  SmallVector<Operation *> epilogue = getEpilogue(loop);
  builder.setInsertionPoint(loop->getBlock()->getTerminator());
  int64_t warps = LaunchShape::get(kernel).threads / hardware::warpThreads;
  Integer counter = item * warps;
  counter = counter + WarpOp::create(builder).getResult();
  auto locate = [&](OpResult sum, Integer::Other share) {
    return (counter * loop.getNumResults() + sum.getResultNumber()) * splits +
           share;
  };
  for (OpResult sum : loop.getResults())
    ScratchWriteOp::create(builder, sum, locate(sum, rank));
  auto type = cast<FragmentType>(loop.getResultTypes().front());
  auto addShare = [&](ArrayRef<OpResult> sums, ValueRange totals,
                      Integer::Other share) {
    SmallVector<Value> next;
    for (auto [index, sum] : llvm::enumerate(sums)) {
      Value read = ScratchReadOp::create(builder, type, locate(sum, share));
      next.push_back(
          totals.empty() ? read : AddOp::create(builder, totals[index], read));
    }
    return next;
  };
  // ptxas starts all the loads of straight code at once, so a loop limits them.
  int64_t registers = type.getColumns() / 2;
  int64_t room = getSchedule(kernel).getRegisters().consumer / 2;
  bool isStraight = splits * loop.getNumResults() * registers <= room;
  auto addAll = [&](ArrayRef<OpResult> sums) {
    SmallVector<Value> totals = addShare(sums, {}, 0);
    if (isStraight) {
      for (int share = 1; share < splits; ++share)
        totals = addShare(sums, totals, share);
      return totals;
    }
    Integer one(builder, 1);
    auto shares =
        scf::ForOp::create(builder, one, Integer(builder, splits), one, totals);
    builder.setInsertionPointToStart(shares.getBody());
    scf::YieldOp::create(builder, addShare(sums, shares.getRegionIterArgs(),
                                           shares.getInductionVar()));
    builder.setInsertionPointAfter(shares);
    return SmallVector<Value>(shares.getResults());
  };
  emitIf(builder, ScratchArriveOp::create(builder, counter, splits), [&] {
    IRMapping totals;
    SmallVector<OpResult> sums(loop->getOpResults());
    size_t together = llvm::divideCeilSigned(room / 2, registers);
    for (ArrayRef<OpResult> rest = sums; !rest.empty();
         rest = rest.drop_front(std::min(together, rest.size())))
      totals.map(rest.take_front(together), addAll(rest.take_front(together)));
    moveEpilogue(builder, epilogue, totals);
  });
  return warps * loop.getNumResults() * splits * type.getWarpBytes();
}

static int64_t countSteps(scf::ForOp loop) {
  return getConstantIntValue(loop.getUpperBound()).value_or(0);
}

/// Whether each loop but the last carries nothing, and has the next in its
/// body.
static bool isNest(ArrayRef<scf::ForOp> loops) {
  return llvm::all_of(llvm::zip(loops, loops.drop_front()), [](auto pair) {
    auto [outer, inner] = pair;
    return outer->getNumResults() == 0 && inner->getParentOp() == outer;
  });
}

namespace {

struct SplitK : qgemm::impl::SplitKPassBase<SplitK> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    int splits = getSchedule(kernel).splitK;
    int teams = getSchedule(kernel).teams;
    if (splits == 1)
      return;
    LaunchShape launch = LaunchShape::get(kernel);
    SmallVector<scf::ForOp> loops = collect<scf::ForOp>(kernel);
    if (launch.clusterSize != 1 || loops.size() < 2 ||
        loops.front()->getParentOp() != kernel || !isNest(loops) ||
        !isSumFromZero(loops.back()) ||
        countSteps(loops.back()) <= int64_t{splits - 1} * teams) {
      kernel.emitOpError() << "needs lone blocks that loop over tiles, and sum "
                           << splits << " or more steps for each, to split K";
      return signalPassFailure();
    }

    Shares shares{splits, teams, takeChunkSteps(loops.back())};
    bool hasClusters = getArchitecture(kernel).hasClusters;
    if (shares.chunkSteps &&
        (!hasClusters ||
         llvm::divideCeilSigned(countSteps(loops.back()), *shares.chunkSteps) !=
             shares.count())) {
      kernel.emitOpError("needs a cluster with a block or a team for each "
                         "chunk, to split K");
      return signalPassFailure();
    }

    if (hasClusters) {
      splitInCluster(kernel, loops.front(), loops.back(), shares);
      launch.threads *= teams;
      launch.clusterSize = splits;
    } else {
      launch.scratchBytes = static_cast<int>(
          splitInMemory(kernel, loops.front(), loops.back(), splits));
      launch.splits = splits;
    }
    launch.persistent = false;
    launch.attachTo(kernel);
  }
};

} // namespace
