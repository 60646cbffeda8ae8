//===- Experts.cpp - Finding a tile's expert ------------------------------===//
//
// Each warp reads the counts for itself, a batch of 32 at once. That takes no
// shared memory, no barrier, and no registers between tiles.
//
//===----------------------------------------------------------------------===//

#include "Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hardware::warpThreads;
using qthread::Reduction;

// Its users take the stack and the index from the op itself.
static void lowerSelect(Emitter & /*emit*/, SelectOp /*op*/,
                        SelectOp::Adaptor /*in*/) {}

static int64_t getExperts(TypedValue<GlobalType> counts) {
  return counts.getType().getShape()[1];
}

static Integer reduce(Emitter &emit, Reduction kind, Value value) {
  return emit(qthread::ReduceOp::create(emit, kind, value));
}

/// The live rows of the lane's expert in the batch from `first`.
static Integer loadCount(Emitter &emit, TypedValue<GlobalType> counts,
                         Integer first) {
  Integer expert = first + emit.getLane();
  Integer address = emit.getGlobalAddress(counts, emit(0),
                                          expert.min(getExperts(counts) - 1));
  Integer count =
      emit(qthread::LoadOp::create(emit, emit.getI32Type(), address))
          .max(0)
          .min(emit.frame.getRows());
  return (expert < getExperts(counts)).select(count, 0);
}

/// Carries `state` through the batches that begin below `end`. `step` also
/// takes the batch's first expert, and its tiles.
template <typename Op>
static ValueRange foldBatches(
    Emitter &emit, Op op, int64_t end, ValueRange state,
    function_ref<SmallVector<Value>(Integer, Integer, ValueRange)> step) {
  Value first = emit(0);
  Value limit = emit(end);
  auto loop = scf::ForOp::create(emit, first, limit, emit(warpThreads), state);
  OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPointToStart(loop.getBody());
  Integer batch = emit(loop.getInductionVar());
  Integer tiles =
      reduce(emit, Reduction::Add,
             loadCount(emit, op.getCounts(), batch).divideCeil(op.getHeight()));
  scf::YieldOp::create(emit, step(batch, tiles, loop.getRegionIterArgs()));
  return loop.getResults();
}

static Value lowerCountTiles(Emitter &emit, CountTilesOp op,
                             CountTilesOp::Adaptor /*in*/) {
  return foldBatches(emit, op, getExperts(op.getCounts()), Value(emit(0)),
                     [](Integer /*batch*/, Integer tiles, ValueRange total) {
                       return SmallVector<Value>{tiles + total[0]};
                     })[0];
}

static SmallVector<Value> lowerFindTile(Emitter &emit, FindTileOp op,
                                        FindTileOp::Adaptor in) {
  Integer index = emit(in.getIndex());
  int64_t experts = getExperts(op.getCounts());
  Value zero = emit(0);
  // The tiles so far; the first batch that is not passed, and the tiles before
  // that.
  ValueRange found =
      foldBatches(emit, op, experts - warpThreads, {zero, zero, zero},
                  [&](Integer batch, Integer tiles, ValueRange state) {
                    Integer total = tiles + state[0];
                    Integer isPassed = index >= total;
                    return SmallVector<Value>{
                        total, isPassed.select(batch + warpThreads, state[1]),
                        isPassed.select(total, state[2])};
                  });

  Integer lane = emit.getLane();
  Integer count = loadCount(emit, op.getCounts(), emit(found[1]));
  Integer end = count.divideCeil(op.getHeight());
  for (int distance = 1; distance < std::min<int64_t>(experts, warpThreads);
       distance *= 2) {
    Integer earlier = emit(
        qthread::ShuffleOp::create(emit, end, (lane - distance) % warpThreads));
    end = end + (lane >= distance).select(earlier, 0);
  }
  end = end + found[2];
  Integer isPassed = index >= end;
  isPassed = isPassed & (lane < experts);
  Integer passed = reduce(emit, Reduction::Add, isPassed.widen());
  return {passed + found[1],
          reduce(emit, Reduction::Max, isPassed.select(end, found[2])),
          reduce(emit, Reduction::Max, lane.equals(passed).select(count, 0))};
}

static constexpr int padding = -1;

/// The last row stands in for those past it.
static Integer loadExpert(Emitter &emit, Value rowExperts, Integer row) {
  row = row.min(emit(emit.frame.getRows()) - 1);
  return emit(
      qthread::LoadOp::create(emit, emit.getI32Type(),
                              emit.getGlobalAddress(rowExperts, emit(0), row)));
}

// Unsigned, padding is the greatest of all, and one more than it the least.
static SmallVector<Value> lowerFindExpert(Emitter &emit, FindExpertOp op,
                                          FindExpertOp::Adaptor in) {
  Value least = emit(padding);
  Value end = emit(0);
  for (uint32_t first = 0; first < op.getHeight(); first += warpThreads) {
    Integer row = (emit.getLane() + first).min(op.getHeight() - 1);
    Integer expert = loadExpert(emit, op.getRowExperts(), row + in.getRow());
    least = arith::MinUIOp::create(emit, least, expert);
    end = arith::MaxUIOp::create(emit, end, expert + 1);
  }
  least = reduce(emit, Reduction::Max, emit(least) ^ -1) ^ -1;
  Integer ends = reduce(emit, Reduction::Max, end);
  Integer expert =
      emit(arith::MinUIOp::create(emit, least, emit(op.getExperts() - 1)));
  return {expert, ends.differsFrom(0), ends.differsFrom(expert + 1)};
}

static Value lowerPoison(Emitter &emit, PoisonOp op, PoisonOp::Adaptor in) {
  auto poison = [&] {
    emit.pinLane();
    bool transposed = op.getTransposed();
    Integer first =
        (transposed ? emit.getThreadColumn() : emit.getThreadRow()) +
        in.getRow();
    DenseMap<int64_t, Value> strays;
    SmallVector<Value> values = emit.unpack(in.getValue());
    for (auto [index, value] : llvm::enumerate(values)) {
      RegisterPlace place(static_cast<int64_t>(index));
      int64_t row = transposed ? place.getColumn() : place.getRow();
      Value &isStray = strays[row];
      if (!isStray) {
        Integer expert = loadExpert(emit, op.getRowExperts(), first + row);
        isStray = expert.differsFrom(padding);
        isStray = expert.differsFrom(in.getExpert()) & isStray;
      }
      value = arith::SelectOp::create(emit, isStray, emit.getReal(NAN), value);
    }
    return emit.pack(values);
  };
  return emit.emitRarely(in.getValue().getType(), in.getMixed(), poison,
                         [&] { return in.getValue(); });
}

void qgemm::addExpertLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerSelect, lowerCountTiles, lowerFindTile, lowerFindExpert,
                lowerPoison);
}
