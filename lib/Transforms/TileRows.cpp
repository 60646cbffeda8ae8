//===- TileRows.cpp - The loop of a kernel with no product ----------------===//

#include "Ending.h"
#include "qgemm/Schedule/RowTiling.h"
#include "qgemm/Transforms/Kernel.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static_assert(runLength == RunType::length);

static Sharers findSharers(KernelBuilder &builder, const RowTiling &tiling) {
  const std::optional<Quantization> &how = builder.problem.quantization;
  Sharers sharers;
  if (takesWholeRows(builder.problem))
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
  const Problem &problem = builder.problem;
  int bits = getBitWidth(problem.quantization ? problem.quantization->codes
                                              : problem.output);
  return builder.getItems() <
         hardware::keptCacheBytes / (itemValues * bits / 8);
}

/// Loads every run before any is used, so that the loads overlap.
static SmallVector<Run> loadRuns(KernelBuilder &builder,
                                 const RowTiling &tiling, Integer firstRow,
                                 Integer firstColumn, Value stream) {
  const Problem &problem = builder.problem;
  int64_t width = problem.getOutputColumns();
  SmallVector<Run> runs;
  SmallVector<Value> ups;
  for (int down = 0; down < tiling.down; ++down) {
    Integer row = firstRow + down * tiling.getHeight();
    Integer isLive = row < builder.getLiveRows();
    // The last live row stands in for dead ones, and changes no maximum.
    Integer source = row.min(builder.getLiveRows() - 1);
    for (int across = 0; across < tiling.across; ++across) {
      Integer column = firstColumn + across * tiling.getWidth();
      auto load = [&](int64_t first) {
        return RunLoadOp::create(builder, builder.getMatrix(Operand::A), source,
                                 column, first, width, stream);
      };
      runs.push_back({load(0), row, column, isLive});
      if (problem.gate != Gate::None)
        ups.push_back(load(width));
    }
  }
  for (auto [up, run] : llvm::zip(ups, runs)) {
    run.values = emitGate(builder, run.values, up);
    if (problem.quantization)
      run.values = roundToOutput(builder, run.values);
  }
  return runs;
}

void qgemm::tileRows(func::FuncOp function, const Problem &problem,
                     Location location) {
  const Architecture &architecture = getArchitecture(function);
  RowTiling tiling = RowTiling::choose(problem, architecture);
  int height = tiling.getHeight() * tiling.down;
  int width = tiling.getWidth() * tiling.across;
  KernelBuilder builder(function, problem, location);
  Sharers sharers = findSharers(builder, tiling);
  Integer thread = builder.read(qthread::Register::ThreadId);
  Integer threadRow = thread / tiling.lanes;
  Integer threadColumn = thread % tiling.lanes * runLength;
  joinGrid(builder, architecture);
  builder.emitItems(
      height, llvm::divideCeilSigned(problem.getOutputColumns(), width),
      /*band=*/1, [&](Integer indexM, Integer indexN) {
        Integer row = indexM * height + threadRow;
        Value stream = architecture.hasTma
                           ? keepsOutput(builder, height * width)
                           : Value();
        SmallVector<Run> runs = loadRuns(builder, tiling, row,
                                         indexN * width + threadColumn, stream);
        emitRuns(builder, runs, sharers,
                 problem.getOutputColumns() % width != 0);
      });
  LaunchShape{.threads = tiling.threads,
              .occupancy = tiling.occupancy,
              .workRows = height,
              .workColumns = width,
              .overlaps = architecture.hasDependentLaunch}
      .attachTo(function);
}
