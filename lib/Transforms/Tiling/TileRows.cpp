//===- TileRows.cpp - The loop of a kernel with no product ----------------===//

#include "RowEpilogue.h"
#include "qgemm/Schedule/RowTiling.h"
#include "qgemm/Transforms/Kernel.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static_assert(runLength == RunType::length);

static Sharers findSharers(KernelBuilder &builder, const RowTiling &tiling) {
  const std::optional<Quantization> &how = builder.group.rows.quantization;
  Sharers sharers;
  if (builder.group.rows.takesWholeRows())
    sharers.threads = tiling.lanes;
  else if (how && how->scale && how->scale->blocking.rows.size > 1)
    sharers.threads = tiling.threads;
  if (int64_t warps = sharers.threads / hardware::warpThreads; warps > 1)
    sharers.scratch =
        AllocOp::create(builder,
                        builder.getType<SharedType>(ArrayRef<int64_t>{1, warps},
                                                    builder.getF32Type(), 0),
                        /*offset=*/nullptr);
  return sharers;
}

/// Whether the live output is so small that L2 can keep it for the next kernel,
/// if the input leaves first.
static Value keepsOutput(KernelBuilder &builder, int itemValues) {
  int bits = 0;
  for (auto [operand, tensor] : builder.group.values)
    if (getRole(operand) == Operand::Out)
      bits += getBitWidth(getElementType(tensor));
  return builder.getItems() <
         hardware::keptCacheBytes / (itemValues * bits / 8);
}

static void addRuns(KernelBuilder &builder, RowEpilogue &epilogue,
                    const RowTiling &tiling, Integer firstRow,
                    Integer firstColumn) {
  for (int down = 0; down < tiling.down; ++down) {
    Integer row = firstRow + down * tiling.getHeight();
    Integer isLive = row < builder.getLiveRows();
    // The last live row stands in for dead ones, and changes no maximum.
    Integer source = row.min(builder.getLiveRows() - 1);
    for (int across = 0; across < tiling.across; ++across)
      epilogue.addRun(
          {nullptr, row, firstColumn + across * tiling.getWidth(), isLive},
          source);
  }
}

/// Lets an item fetch its constant indices while the last kernel still runs.
static void sinkGridWait(Block &entry, Block &item) {
  auto first = llvm::find_if_not(item, [](Operation &op) {
    auto fetch = dyn_cast<FetchOp>(op);
    return fetch ? fetch.getSource().getType().getConstant()
                 : isMemoryEffectFree(&op);
  });
  for (Operation &op : llvm::make_early_inc_range(entry))
    if (isa<qthread::GridWaitOp, qthread::GridLaunchNextOp>(op))
      op.moveBefore(&item, first);
}

void qgemm::tileRows(func::FuncOp function, FusionGroup &group) {
  const Architecture &architecture = getArchitecture(function);
  RowTiling tiling = RowTiling::choose(group.rows, architecture);
  // A plain copy has so few registers that more blocks fit. The SMs that are
  // free first would take those of the others, and then hold up the kernel.
  if (constexpr int mostThreads = 2048; group.dispatch &&
                                        group.ops.size() == 1 &&
                                        architecture.hasDependentLaunch)
    tiling.occupancy = mostThreads / tiling.threads;
  int height = tiling.getHeight() * tiling.down;
  int width = tiling.getWidth() * tiling.across;
  KernelBuilder builder(function, group);
  Sharers sharers = findSharers(builder, tiling);
  Integer thread = builder.read(qthread::Register::ThreadId);
  Integer threadRow = thread / tiling.lanes;
  Integer threadColumn = thread % tiling.lanes * runLength;
  if (architecture.hasDependentLaunch)
    BridgeOp::create(builder);
  joinGrid(builder, architecture);
  if (group.rows.quantization && group.rows.quantization->takesLargest)
    builder.largestScale = findLargestScale(builder);
  builder.emitItems(
      height, llvm::divideCeilSigned(group.rows.columns, width),
      /*band=*/1, [&](Integer indexM, Integer indexN) {
        Integer row = indexM * height + threadRow;
        Value stream = architecture.hasTma
                           ? keepsOutput(builder, height * width)
                           : Value();
        RowEpilogue epilogue(builder, sharers, tiling.lanes,
                             group.rows.columns % width != 0, stream);
        addRuns(builder, epilogue, tiling, row, indexN * width + threadColumn);
        epilogue.finish();
      });
  if (group.combine && builder.signature[Operand::Ids].isConstant)
    sinkGridWait(function.front(), *builder.getBlock());
  LaunchShape{.threads = tiling.threads,
              .occupancy = tiling.occupancy,
              .workRows = height,
              .workColumns = width,
              .overlaps = architecture.hasDependentLaunch}
      .attachTo(function);
}
