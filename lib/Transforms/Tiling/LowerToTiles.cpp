//===- LowerToTiles.cpp - A GEMM as a loop over tiles ---------------------===//
//
// Every scale is loaded and applied at each step of K; later passes move what
// they can. Only exact integer sums, which cannot be scaled, take theirs at the
// end.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "FragmentEpilogue.h"
#include "OperandTiles.h"
#include "qgemm/Schedule/Chunks.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Transforms/FusionGroup.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_TILEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

namespace {

class Tiler {
public:
  Tiler(KernelBuilder &builder, const GemmSpec &gemm, const Schedule &schedule)
      : builder(builder), gemm(gemm), schedule(schedule),
        tiles(builder, gemm, schedule) {}

  void emitKernel();

private:
  void emitOutputTile(Integer firstM, Integer firstN);
  Integer findOwnRows(Integer firstM);
  SmallVector<Value> startSums(Integer ownM);
  SmallVector<Value> emitStep(Integer step, SmallVector<Value> sums);
  Value finishSum(Value sum, SumPlace place);

  KernelBuilder &builder;
  const GemmSpec &gemm;
  const Schedule &schedule;
  OperandTiles tiles;
  /// A fragment's parts are neighbours.
  SmallVector<SumPlace> places;
  SmallVector<Value> fragmentRows;
  FragmentEpilogue::Storage storage;
};

} // namespace

SmallVector<Value> Tiler::emitStep(Integer step, SmallVector<Value> sums) {
  tiles.loadStep(step);
  // Equal spreads share one value, which shows later passes that they are
  // equal.
  DenseMap<std::tuple<Value, Value, int>, Value> spreads;
  for (int begin = 0; begin < schedule.tileK; begin += tiles.getRun()) {
    for (auto [place, sum] : llvm::zip_equal(places, sums)) {
      SmallVector<Value> factors;
      for (const Factor &scale : tiles.scales) {
        if (!scale.serves(place.part))
          continue;
        Value &known = spreads[{
            scale.tile, tiles.isTall(scale.operand) ? place.row : nullptr,
            begin / scale.shape.columnStep}];
        if (!known)
          known = tiles.spread(scale, place, begin);
        factors.push_back(known);
      }
      sum = tiles.multiply(sum, place, begin, factors);
    }
  }
  return sums;
}

Value Tiler::finishSum(Value sum, SumPlace place) {
  auto spread = [&](Operand operand) {
    const Factor *factor = findFactor(tiles.finals, operand, place.part);
    return factor ? tiles.spread(*factor, place, 0) : nullptr;
  };
  if (Value zero = spread(Operand::AZero))
    sum = ConvertOp::create(builder, sum,
                            ValueRange{zero, spread(Operand::BSums)});
  else if (sumsIntegers(gemm))
    sum = ConvertOp::create(builder, sum, ValueRange());

  SmallVector<Value> factors;
  for (const Factor &factor : tiles.finals)
    if (isScale(factor.operand) && factor.serves(place.part))
      factors.push_back(tiles.spread(factor, place, 0));
  if (int shrink = getShrink(gemm, schedule))
    factors.push_back(SplatOp::create(
        builder, builder.getType<FragmentType>(hardware::mmaRows, 1, false),
        builder.getF32FloatAttr(std::ldexp(1.0F, shrink))));
  if (!factors.empty())
    sum = ScaleOp::create(builder, sum, factors);

  if (Value rowSums = spread(Operand::ASums))
    sum = AddProductOp::create(builder, sum, rowSums, spread(Operand::BOffset));
  if (Value bias = spread(Operand::Bias))
    sum = AddOp::create(builder, sum, bias);
  return sum;
}

/// A warpgroup leaves its rows to another block by moving them past M.
Integer Tiler::findOwnRows(Integer firstM) {
  if (!halvesLastWave(gemm, schedule))
    return firstM;
  Integer half =
      Integer(builder, fragmentRows.front()) >= schedule.getHeight() / 2;
  Integer end = builder.getM().divideCeil(schedule.tileM) * schedule.tileM;
  return builder.leavesHalf(half.widen()).select(end, firstM);
}

SmallVector<Value> Tiler::startSums(Integer ownM) {
  Value live;
  DenseI32ArrayAttr widths;
  if (narrowsTiles(gemm, schedule)) {
    live = builder.getLiveRows() - ownM;
    widths = builder.getDenseI32ArrayAttr(getNarrowWidths(schedule.tileM));
  } else if (bool idles = idlesWarpgroups(gemm, schedule);
             idles || halvesLastWave(gemm, schedule)) {
    Integer top = idles ? ownM + fragmentRows.front() : ownM;
    live = (top < builder.getLiveRows()).widen() * schedule.getWidth();
    widths = builder.getDenseI32ArrayAttr(0);
  }
  auto type = builder.getType<FragmentType>(
      hardware::mmaRows, schedule.getWidth(), sumsIntegers(gemm));
  SmallVector<Value> sums(places.size());
  for (Value &sum : sums)
    sum = ZeroOp::create(builder, type, live, widths);
  return sums;
}

void Tiler::emitOutputTile(Integer firstM, Integer firstN) {
  tiles.moveTo(firstM, firstN);
  Integer zero(builder, 0);
  tiles.loadOnce();
  Integer ownM = findOwnRows(firstM);
  FragmentEpilogue epilogue(builder, gemm, schedule, storage,
                            {firstM, firstN, ownM, fragmentRows});

  SmallVector<Value> empty = startSums(ownM);
  Integer steps(builder, countKSteps(gemm, schedule.tileK));
  auto loop =
      scf::ForOp::create(builder, zero, steps, Integer(builder, 1), empty);
  if (Chunks chunks = getChunks(gemm, schedule.getArchitecture());
      chunks.count > 1)
    setChunkSteps(loop, chunks.length / schedule.tileK);
  builder.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(builder,
                       emitStep({builder, loop.getInductionVar()},
                                SmallVector<Value>(loop.getRegionIterArgs())));

  builder.setInsertionPointAfter(loop);
  epilogue.finish(
      [&](Slot slot) {
        int index = slot.place * gemm.countParts() +
                    (gemm.countParts() > 1 ? slot.part : 0);
        return finishSum(loop.getResult(index), places[index]);
      },
      tiles.getOutputOrder());
}

void Tiler::emitKernel() {
  storage = FragmentEpilogue::allocate(builder, schedule);

  Integer warpgroup =
      Integer(builder, WarpOp::create(builder)) / hardware::warpgroupWarps;
  Integer top = warpgroup * (schedule.getHeight() / schedule.warpgroups);
  for (int fragment = 0; fragment < schedule.countFragments(); ++fragment) {
    Value row = fragmentRows.emplace_back(top + fragment * hardware::mmaRows);
    for (int part = 0; part < gemm.countParts(); ++part)
      places.push_back({row, part});
  }

  joinGrid(builder, schedule.getArchitecture());
  if (gemm.reordersA())
    ReorderOp::create(builder, builder.getMatrix(Operand::A),
                      builder.getMatrix(Operand::BGroupIndex),
                      builder.getMatrix(Operand::Workspace),
                      gemm.moeLayout == MoeLayout::None
                          ? Value()
                          : builder.getMatrix(Operand::Groups));
  int64_t across = llvm::divideCeilSigned(
      gemm.getPartColumns() + getNShift(gemm), schedule.getWorkColumns());
  builder.emitItems(
      schedule.getWorkRows(), across, schedule.band,
      [&](Integer indexM, Integer indexN) {
        if (schedule.multicast != Multicast::None) {
          Integer &paired =
              schedule.multicast == Multicast::B ? indexM : indexN;
          paired = paired * 2;
          paired = paired + builder.read(qthread::Register::ClusterRank);
        }
        Integer firstM = indexM * schedule.tileM + builder.getFirstRow();
        emitOutputTile(firstM, indexN * schedule.tileN - getNShift(gemm));
      },
      halvesLastWave(gemm, schedule));
}

namespace {

struct Tile : qgemm::impl::TilePassBase<Tile> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!holdsSource(function))
      return;
    FailureOr<FusionGroup> group = readKernel(function);
    if (failed(group))
      return signalPassFailure();
    if (group->route)
      return tileRoute(function, *group);
    if (!group->gemm)
      return tileRows(function, *group);

    GemmSpec gemm = group->gemm->getPacked();
    Schedule schedule = Schedule::get(group->matmul.getScheduleAttr(),
                                      {&getArchitecture(function)});
    if (std::optional<Refusal> refusal = checkSchedule(gemm, schedule)) {
      group->matmul.emitOpError("cannot be scheduled: ") << refusal->reason;
      return signalPassFailure();
    }
    KernelBuilder builder(function, *group);
    Tiler(builder, gemm, schedule).emitKernel();
    function->setAttr(QGemmDialect::scheduleName,
                      schedule.getAttribute(&getContext()));
    // A cluster's blocks could otherwise crowd one SM.
    bool mayCluster =
        schedule.getArchitecture().hasClusters && schedule.occupancy == 1;
    LaunchShape{.threads = schedule.warpgroups * hardware::warpgroupThreads,
                .clusterSize = schedule.multicast == Multicast::None ? 1 : 2,
                .occupancy = schedule.occupancy,
                .workRows = schedule.getWorkRows(),
                .workColumns = schedule.getWorkColumns(),
                .overlaps = schedule.getArchitecture().hasDependentLaunch,
                .halves = halvesLastWave(gemm, schedule),
                .band = mayCluster ? schedule.band : 1}
        .attachTo(function);
  }
};

} // namespace
