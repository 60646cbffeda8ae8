//===- OutlineReorder.cpp - Give a reorder its own kernel -----------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace qgemm {
#define GEN_PASS_DEF_OUTLINEREORDERPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using llvm::divideCeilSigned;

namespace {

/// A row is shared among `blocks`, whose `threads` write `pieces` each.
struct Sharing {
  int blocks;
  int threads;
  int pieces;
  int pieceColumns;
};

} // namespace

/// Every block reads the whole row, so it takes as few blocks as it can.
static Sharing shareRow(GlobalType destination) {
  // A thread holds the order of all its pieces in registers.
  constexpr int64_t mostPieces = 4;
  constexpr int64_t mostThreads = 512;
  int pieceColumns = 16 / destination.getElementBytes();
  int64_t all = destination.getShape().back() / pieceColumns;
  int64_t blocks = divideCeilSigned(all, mostPieces * mostThreads);
  int64_t pieces = divideCeilSigned(all, blocks * mostThreads);
  int64_t warps =
      divideCeilSigned(all, blocks * pieces * hardware::warpThreads);
  return {static_cast<int>(blocks),
          static_cast<int>(warps * hardware::warpThreads),
          static_cast<int>(pieces), pieceColumns};
}

static SharedType getBufferType(GlobalType source, const Sharing &sharing) {
  int64_t step = int64_t{sharing.threads} * sharing.pieceColumns;
  return SharedType::get(
      source.getContext(),
      {1, divideCeilSigned(source.getShape().back(), step) * step},
      source.getElementType(), /*swizzle=*/0);
}

/// A later card may run `architecture`'s code with less shared memory.
static bool fitsEveryCard(SharedType buffer, const Architecture &architecture,
                          int occupancy) {
  return llvm::all_of(getArchitectures(), [&](const Architecture &other) {
    return !architecture.runsOn(other.typicalCard.capability) ||
           buffer.getTileStride() <= other.getSharedLimit(occupancy);
  });
}

/// Copies `row` of `matrix` to shared memory, which serves scattered reads
/// several times as fast as L1.
static Value stageRow(ImplicitLocOpBuilder &builder, SharedType type,
                      Value matrix, Integer row) {
  Value buffer = AllocOp::create(builder, type, /*offset=*/nullptr);
  Integer first(builder, 0);
  auto loads = StartLoadsOp::create(builder);
  builder.createBlock(&loads.getCopies());
  CopyOp::create(builder, matrix, row, first, buffer,
                 cast<GlobalType>(matrix.getType()).getAlignment());
  builder.setInsertionPointAfter(loads);
  qthread::CopyAsyncWaitOp::create(builder);
  qthread::SyncOp::create(builder, qthread::Scope::Block);
  return buffer;
}

/// The expert of the work item `row`, which becomes its row in that expert's
/// matrix. What is built next runs only if the row is live.
static Value enterExpert(ImplicitLocOpBuilder &builder, ReorderOp reorder,
                         Value groups, Integer m, Integer &row) {
  auto enterIf = [&](Value isLive) {
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, isLive).thenBlock());
  };
  if (reorder.getSource().getType().isStack()) {
    Integer expert = row / m;
    row = row % m;
    Integer zero(builder, 0);
    Integer count(builder, FetchOp::create(builder, builder.getI32Type(),
                                           groups, zero, expert));
    enterIf(row < count.max(0));
    return expert;
  }
  if (ShapedType::isDynamic(reorder.getGroups().getType().getShape()[1])) {
    auto found = FindExpertOp::create(
        builder, groups, row, 1, reorder.getOrder().getType().getShape()[0]);
    enterIf(found.getLive());
    return found.getExpert();
  }
  auto rows = CountTilesOp::create(builder, groups, 1);
  enterIf(row < rows.getTotal());
  return FindTileOp::create(builder, groups, row, rows.getTilesBefore(),
                            /*rowsBefore=*/nullptr, 1)
      .getExpert();
}

/// Fills `prologue`, which has the arguments of the kernel around `reorder`.
static void emitPrologue(func::FuncOp prologue, ReorderOp reorder) {
  Sharing sharing = shareRow(reorder.getDestination().getType());
  auto builder = ImplicitLocOpBuilder::atBlockEnd(reorder.getLoc(),
                                                  prologue.addEntryBlock());
  builder.setInsertionPoint(func::ReturnOp::create(builder));
  Value expert;
  auto getOwn = [&](Value argument) -> Value {
    Value own =
        prologue.getArgument(cast<BlockArgument>(argument).getArgNumber());
    return cast<GlobalType>(own.getType()).isStack()
               ? SelectOp::create(builder, own, expert)
               : own;
  };
  auto read = [&](qthread::Register source) {
    return Integer(builder, qthread::ReadOp::create(builder, source));
  };
  const Architecture &architecture = getArchitecture(prologue);
  Integer block = read(qthread::Register::ClusterId);
  Integer row = block / sharing.blocks;
  Integer first = block % sharing.blocks * (sharing.threads * sharing.pieces);
  first = first + read(qthread::Register::ThreadId);

  // The product may start at once: what it waits for is this kernel's end.
  Operation *wait = nullptr;
  if (architecture.hasDependentLaunch) {
    guardConstants(builder);
    qthread::GridLaunchNextOp::create(builder);
    wait = qthread::GridWaitOp::create(builder);
  }
  if (Value groups = reorder.getGroups())
    expert = enterExpert(builder, reorder, getOwn(groups),
                         {builder, prologue.getArgument(0)}, row);
  SmallVector<ReadOrderOp> orders;
  orders.reserve(sharing.pieces);
  for (int piece = 0; piece < sharing.pieces; ++piece)
    orders.push_back(ReadOrderOp::create(
        builder, VectorType::get(sharing.pieceColumns, builder.getI32Type()),
        getOwn(reorder.getOrder()),
        (first + piece * sharing.threads) * sharing.pieceColumns));
  if (wait && !expert && reorder.getOrder().getType().getConstant())
    wait->moveAfter(orders.back());

  Value source = getOwn(reorder.getSource());
  SharedType buffer = getBufferType(reorder.getSource().getType(), sharing);
  if (fitsEveryCard(buffer, architecture, /*occupancy=*/1))
    source = stageRow(builder, buffer, source, row);
  for (ReadOrderOp order : orders)
    PickOp::create(builder, source, order, getOwn(reorder.getDestination()),
                   row, order.getColumn());

  // A work item is one whole row.
  LaunchShape{.threads = sharing.threads,
              .occupancy = fitsEveryCard(buffer, architecture, 2) ? 2 : 1,
              .workColumns = maxExtent,
              .persistent = false,
              .splits = sharing.blocks,
              .overlaps = architecture.hasDependentLaunch}
      .attachTo(prologue);
}

static LogicalResult outline(ReorderOp reorder, SymbolTable &symbols) {
  auto kernel = dyn_cast<func::FuncOp>(reorder->getParentOp());
  if (!kernel ||
      !llvm::all_of(reorder->getOperands(), llvm::IsaPred<BlockArgument>))
    return reorder.emitOpError(
        "must always run, on the kernel's own arguments, to be outlined");

  auto prologue = func::FuncOp::create(reorder.getLoc(),
                                       (kernel.getName() + "_reorder").str(),
                                       kernel.getFunctionType());
  symbols.insert(prologue, kernel->getIterator());
  if (Attribute name = kernel->getAttr(QGemmDialect::architectureName))
    prologue->setAttr(QGemmDialect::architectureName, name);
  emitPrologue(prologue, reorder);
  reorder.erase();
  return success();
}

namespace {

struct OutlineReorder : qgemm::impl::OutlineReorderPassBase<OutlineReorder> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (ReorderOp reorder : collect<ReorderOp>(getOperation()))
      if (failed(outline(reorder, symbols)))
        return signalPassFailure();
  }
};

} // namespace
