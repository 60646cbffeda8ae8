//===- Reduce.cpp - Reducing runs, and rows on the side -------------------===//

#include "Reduce.h"

#include "qgemm/Schedule/Hardware.h"

#include <numeric>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hardware::warpThreads;

float qgemm::getIdentity(ReduceOp reduce) {
  return reduce.getCombiner() == Combiner::Add ? 0 : -INFINITY;
}

Value qgemm::reduceRuns(KernelBuilder &builder, ReduceOp reduce,
                        ValueRange runs, Sharers sharers) {
  bool adds = reduce.getCombiner() == Combiner::Add;
  return RunReduceOp::create(builder, runs, sharers.threads, adds, !adds,
                             sharers.scratch);
}

SideReduction::SideReduction(KernelBuilder &builder, ReduceOp reduce,
                             int sharers)
    : builder(builder), reduce(reduce),
      runs(static_cast<int>(
          llvm::PowerOf2Ceil(llvm::divideCeil(reduce.getLength(), runLength)))),
      lanes(std::gcd(runs, sharers)) {}

SmallVector<Value> SideReduction::load(Integer row, Integer thread) {
  Value matrix = builder.getMatrix(*builder.group.findInput(reduce.getInput()));
  int64_t width = reduce.getLength();
  int share = runs / lanes * runLength;
  SmallVector<Value> loaded;
  for (int offset = 0; offset < share; offset += runLength) {
    Integer column = thread % lanes * share + offset;
    Value run = RunLoadOp::create(builder, matrix, row, column, 0, width,
                                  /*stream=*/nullptr, /*exists=*/nullptr);
    if (width != int64_t{runs} * runLength)
      run = RunClipOp::create(builder, run, column, width,
                              APFloat(getIdentity(reduce)));
    loaded.push_back(run);
  }
  return loaded;
}

/// A block's `threads` reduce as many rows at once as they can.
static void fillTile(KernelBuilder &builder, SideReduction side, Value tile,
                     Integer firstRow, int threads) {
  // Loads that are on their way together take one trip to L2.
  constexpr int together = 4;
  int64_t rows = cast<SharedType>(tile.getType()).getColumns();
  int lanes = side.countLanes();
  int height = threads / lanes;
  Integer thread = builder.read(qthread::Register::ThreadId);
  Integer lastRow = (builder.getLiveRows() - 1).max(0);
  for (int top = 0; top < rows;) {
    SmallVector<std::pair<Integer, SmallVector<Value>>> loaded;
    for (; top < rows && loaded.size() < together; top += height) {
      Integer row = thread / lanes + top;
      loaded.emplace_back(row,
                          side.load((row + firstRow).min(lastRow), thread));
    }
    for (const auto &entry : loaded) {
      Value value = side.combine(entry.second);
      Integer isFirst = (thread % lanes).equals(0);
      emitIf(builder, isFirst & (entry.first < rows),
             [&] { SetOp::create(builder, value, tile, entry.first); });
    }
  }
}

void qgemm::reduceOnSide(KernelBuilder &builder,
                         const DenseMap<Value, Value> &tiles, Integer firstRow,
                         int warps) {
  if (tiles.empty())
    return;
  // Some warps may still be reading the last tile's.
  qthread::SyncFirstOp::create(builder, warps);
  for (ReduceOp reduce : builder.group.sideReductions) {
    SideReduction side(builder, reduce, warpThreads);
    Value tile = tiles.at(reduce);
    int64_t busy = llvm::divideCeilSigned(
        cast<SharedType>(tile.getType()).getColumns() * side.countLanes(),
        warpThreads);
    emitIf(builder, Integer(builder, WarpOp::create(builder)) < busy, [&] {
      fillTile(builder, side, tile, firstRow, warps * warpThreads);
    });
  }
  qthread::SyncFirstOp::create(builder, warps);
}
