//===- Tile.cpp - Turn a kernel's ops into a plain loop over tiles --------===//
//
// Every scale is loaded and applied at each step of K; later passes move what
// they can. Only exact integer sums, which cannot be scaled, take theirs at the
// end.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "Ending.h"
#include "Tiles.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Transforms/Chain.h"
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
  Tiler(KernelBuilder &builder, const Schedule &schedule)
      : builder(builder), schedule(schedule), tiles(builder, schedule) {}

  void emitKernel();

private:
  void emitOutputTile(Integer firstM, Integer firstN);
  SmallVector<Value> emitStep(Integer step, SmallVector<Value> sums);
  Value finishSum(Value sum, SumPlace place);
  void store(ArrayRef<Value> fragments, Integer firstM, Integer firstN);
  void quantize(ArrayRef<Value> fragments, Integer firstM, Integer firstN);

  KernelBuilder &builder;
  const Problem &problem = builder.problem;
  const Schedule &schedule;
  Tiles tiles;
  /// A fragment's parts are neighbours.
  SmallVector<SumPlace> places;
  /// Where fragments meet to be quantised.
  Value outputTile;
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
  else if (sumsIntegers(problem))
    sum = ConvertOp::create(builder, sum, ValueRange());

  SmallVector<Value> factors;
  for (const Factor &factor : tiles.finals)
    if (isScale(factor.operand) && factor.serves(place.part))
      factors.push_back(tiles.spread(factor, place, 0));
  if (int shrink = getShrink(problem, schedule))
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

void Tiler::store(ArrayRef<Value> fragments, Integer firstM, Integer firstN) {
  for (auto [index, fragment] : llvm::enumerate(fragments)) {
    Integer row = firstM;
    Integer column = firstN;
    Integer &tall = schedule.swap ? column : row;
    tall = tall + places[index * problem.countParts()].row;
    StoreOp::create(builder, fragment, builder.getMatrix(Operand::Out), row,
                    column, schedule.swap, tiles.getOutputOrder());
  }
}

void Tiler::quantize(ArrayRef<Value> fragments, Integer firstM,
                     Integer firstN) {
  qthread::SyncFirstOp::create(builder, schedule.countWarps());
  for (auto [index, fragment] : llvm::enumerate(fragments))
    DepositOp::create(builder, fragment, outputTile,
                      places[index * problem.countParts()].row, schedule.swap);
  qthread::SyncFirstOp::create(builder, schedule.countWarps());

  int lanes = schedule.tileN / RunType::length;
  Integer thread = builder.read(qthread::Register::ThreadId);
  Integer column = thread % lanes * RunType::length;
  Integer end = (firstM + schedule.tileM).min(builder.getLiveRows());
  for (int top = 0; top < schedule.tileM;
       top += schedule.countWarps() * hardware::warpThreads / lanes) {
    Integer row = thread / lanes + top;
    Value values = RunReadOp::create(builder, outputTile,
                                     row.min(schedule.tileM - 1), column);
    row = row + firstM;
    Run run{values, row, firstN + column, row < end};
    emitRuns(builder, run, {},
             problem.getOutputColumns() % schedule.tileN != 0);
  }
}

void Tiler::emitOutputTile(Integer firstM, Integer firstN) {
  tiles.moveTo(firstM, firstN);
  Integer zero(builder, 0);
  tiles.loadOnce();

  SmallVector<Value> empty(places.size());
  for (Value &sum : empty)
    sum = ZeroOp::create(builder, builder.getType<FragmentType>(
                                      hardware::mmaRows, schedule.getWidth(),
                                      sumsIntegers(problem)));
  Integer steps(builder, countKSteps(problem, schedule.tileK));
  auto loop =
      scf::ForOp::create(builder, zero, steps, Integer(builder, 1), empty);
  builder.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(builder,
                       emitStep({builder, loop.getInductionVar()},
                                SmallVector<Value>(loop.getRegionIterArgs())));

  builder.setInsertionPointAfter(loop);
  SmallVector<Value> fragments;
  for (auto [sum, place] : llvm::zip_equal(loop.getResults(), places)) {
    Value value = finishSum(sum, place);
    if (problem.gate != Gate::None)
      value = roundToOutput(builder, value);
    if (place.part == 1)
      value = emitGate(builder, fragments.pop_back_val(), value);
    if (problem.grouping == Grouping::Contiguous &&
        place.part + 1 == problem.countParts())
      value = builder.poisonStrayRows(
          value, schedule.swap ? firstM : firstM + place.row, schedule.swap);
    fragments.push_back(value);
  }
  if (problem.quantization)
    quantize(fragments, firstM, firstN);
  else
    store(fragments, firstM, firstN);
}

void Tiler::emitKernel() {
  if (problem.quantization)
    outputTile = AllocOp::create(
        builder,
        builder.getType<SharedType>(
            ArrayRef<int64_t>{schedule.tileM, schedule.tileN},
            getType(builder.getContext(), problem.output),
            std::min(hardware::slabBytes,
                     schedule.tileN * getByteWidth(problem.output))),
        /*offset=*/nullptr);
  Integer warpgroup =
      Integer(builder, WarpOp::create(builder)) / hardware::warpgroupWarps;
  Integer top = warpgroup * (schedule.getHeight() / schedule.warpgroups);
  for (int fragment = 0; fragment < schedule.countFragments(); ++fragment) {
    Value row = top + fragment * hardware::mmaRows;
    for (int part = 0; part < problem.countParts(); ++part)
      places.push_back({row, part});
  }

  joinGrid(builder, schedule.getArchitecture());
  if (problem.reordersA())
    ReorderOp::create(builder, builder.getMatrix(Operand::A),
                      builder.getMatrix(Operand::BGroupIndex),
                      builder.getMatrix(Operand::Workspace));
  int64_t across =
      llvm::divideCeilSigned(problem.getOutputColumns() + getNShift(problem),
                             schedule.getWorkColumns());
  builder.emitItems(
      schedule.getWorkRows(), across, schedule.band,
      [&](Integer indexM, Integer indexN) {
        if (schedule.multicast != Multicast::None) {
          Integer &paired =
              schedule.multicast == Multicast::B ? indexM : indexN;
          paired = paired * 2;
          paired = paired + builder.read(qthread::Register::ClusterRank);
        }
        Integer firstM = indexM * schedule.tileM;
        emitOutputTile(firstM, indexN * schedule.tileN - getNShift(problem));
      });
}

namespace {

struct Tile : qgemm::impl::TilePassBase<Tile> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!holdsChain(function))
      return;
    FailureOr<Chain> chain = readChain(function);
    if (failed(chain))
      return signalPassFailure();
    Problem problem = chain->problem.getPacked();
    Location location = chain->values[Operand::Out].getLoc();
    if (!chain->matmul)
      return tileRows(function, problem, location);

    Schedule schedule = Schedule::get(chain->matmul.getScheduleAttr(),
                                      {&getArchitecture(function)});
    if (std::optional<Refusal> refusal = checkSchedule(problem, schedule)) {
      chain->matmul.emitOpError("cannot be scheduled: ") << refusal->reason;
      return signalPassFailure();
    }
    KernelBuilder builder(function, problem, location);
    Tiler(builder, schedule).emitKernel();
    function->setAttr(QGemmDialect::scheduleName,
                      schedule.getAttribute(&getContext()));
    LaunchShape{.threads = schedule.warpgroups * hardware::warpgroupThreads,
                .clusterSize = schedule.multicast == Multicast::None ? 1 : 2,
                .occupancy = schedule.occupancy,
                .workRows = schedule.getWorkRows(),
                .workColumns = schedule.getWorkColumns(),
                .overlaps = schedule.getArchitecture().hasDependentLaunch}
        .attachTo(function);
  }
};

} // namespace
