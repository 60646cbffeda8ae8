//===- Experts.cpp - Finding a tile's expert ------------------------------===//
//
// Each warp reads the counts for itself, which takes no shared memory and no
// barrier. It reads them 32 at a time, a line of the cache, and each lane
// remembers the tiles before one line. So a search takes two steps: to a lane,
// and then through its line.
//
//===----------------------------------------------------------------------===//

#include "Emitter.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hardware::warpThreads;
using qthread::Reduction;

// The users of these take their operands from the op itself.
static void lowerSelect(Emitter & /*emit*/, SelectOp /*op*/,
                        SelectOp::Adaptor /*in*/) {}
static void lowerClip(Emitter & /*emit*/, ClipOp /*op*/,
                      ClipOp::Adaptor /*in*/) {}

static int64_t getExperts(TypedValue<GlobalType> counts) {
  return counts.getType().getShape()[1];
}

static Integer reduce(Emitter &emit, Reduction kind, Value value) {
  return emit(qthread::ReduceOp::create(emit, kind, value));
}

/// The sum of `value` over the earlier lanes, in the first `lanes`.
static Integer sumBefore(Emitter &emit, Integer value,
                         int64_t lanes = warpThreads) {
  Integer lane = emit.getLane();
  Integer sum = value;
  for (int distance = 1; distance < lanes; distance *= 2) {
    Integer earlier = emit(
        qthread::ShuffleOp::create(emit, sum, (lane - distance) % warpThreads));
    sum = sum + (lane >= distance).select(earlier, 0);
  }
  return sum - value;
}

/// Zero for an expert that does not exist.
static Integer loadCount(Emitter &emit, TypedValue<GlobalType> counts,
                         Integer expert) {
  Integer address = emit.getGlobalAddress(counts, emit(0),
                                          expert.min(getExperts(counts) - 1));
  Integer count =
      emit(qthread::LoadOp::create(emit, emit.getI32Type(), address))
          .max(0)
          .min(emit.frame.getRows());
  return (expert < getExperts(counts)).select(count, 0);
}

static SmallVector<Value> lowerCountTiles(Emitter &emit, CountTilesOp op,
                                          CountTilesOp::Adaptor /*in*/) {
  Integer lane = emit.getLane();
  SmallVector<Integer> counts;
  for (int64_t first = 0; first < getExperts(op.getCounts());
       first += warpThreads)
    counts.push_back(loadCount(emit, op.getCounts(), lane + first));
  // The total of the tiles, and those before the lane's line.
  auto addUp = [&](int64_t height) {
    Integer total = emit(0);
    Integer before = total;
    for (auto [line, count] : llvm::enumerate(counts)) {
      // Counts that are far too large must not overflow.
      total = (total + reduce(emit, Reduction::Add, count.divideCeil(height)))
                  .min(maxExtent);
      before = (lane >= line + 1).select(total, before);
    }
    return std::pair(total, before);
  };
  auto [total, tilesBefore] = addUp(op.getHeight());
  return {total, tilesBefore,
          op.getRowsBefore().use_empty() ? total : addUp(1).second};
}

static SmallVector<Value> lowerFindTile(Emitter &emit, FindTileOp op,
                                        FindTileOp::Adaptor in) {
  Integer index = emit(in.getIndex());
  Integer lane = emit.getLane();
  Integer hasBegun = index >= in.getTilesBefore();
  // These are of the last lane that has begun, for sums that never fall.
  auto findLane = [&] {
    return reduce(emit, Reduction::Add, hasBegun.widen()) - 1;
  };
  auto take = [&](Value sum) {
    return reduce(emit, Reduction::Max, hasBegun.select(emit(sum), 0));
  };
  int64_t share = std::min<int64_t>(getExperts(op.getCounts()), warpThreads);
  Integer expert = emit(0);
  Integer first = expert;
  Integer start = expert;
  if (share < getExperts(op.getCounts())) {
    expert = findLane() * warpThreads;
    first = take(in.getTilesBefore());
    start = in.getRowsBefore() ? take(in.getRowsBefore()) : start;
  }

  Integer count = loadCount(emit, op.getCounts(), expert + lane);
  first = first + sumBefore(emit, count.divideCeil(op.getHeight()), share);
  hasBegun = (index >= first) & (lane < share);
  if (in.getRowsBefore())
    start = take(start + sumBefore(emit, count, share));
  Integer found = findLane();
  return {expert + found, take(first),
          reduce(emit, Reduction::Max, lane.equals(found).select(count, 0)),
          start};
}

static SmallVector<Value> lowerScan(Emitter &emit, ScanOp /*op*/,
                                    ScanOp::Adaptor in) {
  Integer lane = emit.getLane();
  Integer warp = emit(emit.frame.warp);
  Integer scratch = emit(in.getScratch());
  Integer before = sumBefore(emit, emit(in.getValue()));
  qthread::SyncOp::create(emit, qthread::Scope::Block);
  emitIf(emit, lane.equals(warpThreads - 1), [&] {
    Integer sum = before + in.getValue();
    qthread::StoreOp::create(emit, sum, scratch + warp * sizeof(int32_t));
  });
  qthread::SyncOp::create(emit, qthread::Scope::Block);
  Integer address = scratch + lane * sizeof(int32_t);
  Integer ofWarp =
      emit(emit.loadOrZero(emit.getI32Type(), address,
                           lane < emit.frame.countThreads() / warpThreads));
  return {before +
              reduce(emit, Reduction::Add, (lane < warp).select(ofWarp, 0)),
          reduce(emit, Reduction::Add, ofWarp)};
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
  lowerings.add(lowerSelect, lowerClip, lowerCountTiles, lowerFindTile,
                lowerScan, lowerFindExpert, lowerPoison);
}
