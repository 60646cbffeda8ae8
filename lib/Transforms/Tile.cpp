//===- Tile.cpp - Turn a product into a plain loop over tiles -------------===//
//
// A and B play the same part here, except in `swap`: the one on the tensor
// cores' 64-row side is "tall" and the other "wide". Every scale is loaded and
// applied at each step of K; later passes move what they can. Only exact
// integer sums, which cannot be scaled, take theirs at the end.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/Tiling.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"
#include "qgemm/Transforms/Product.h"

namespace qgemm {
#define GEN_PASS_DEF_TILEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

namespace {

/// A scale, a zero, an offset or the bias, and the shared memory that holds a
/// tile's worth.
struct Factor {
  Operand operand;
  FactorTile shape;
  Value tile;
};

class Tiler {
public:
  Tiler(const Problem &problem, const Schedule &schedule, Block &body,
        Location location)
      : problem(problem), schedule(schedule), body(body),
        builder(ImplicitLocOpBuilder::atBlockEnd(location, &body)) {}

  void emitKernel();

private:
  void allocateTiles();
  void locateTile(Integer item, Integer itemsM, int64_t itemsN);
  void emitOutputTile();
  SmallVector<Value> emitStep(Integer step, SmallVector<Value> sums);
  Value finishSum(Value sum, int fragment);

  void copyCodes(Integer step, Integer column);
  Value decode(int fragment, int begin, int depth);
  void loadFactor(const Factor &factor, Integer column);
  Value spread(const Factor &factor, int fragment, int column);

  Value getMatrix(Operand operand) const;
  /// The act-order table, if it applies to the output's columns.
  Value getOutputOrder() const {
    return problem.reordersOutput() ? getMatrix(Operand::BGroupIndex) : Value();
  }
  bool isTall(Operand operand) const {
    return belongsToA(operand) != schedule.swap;
  }
  /// The row of A or of B at which the current tile begins.
  Integer getFirstRow(Operand operand) {
    return {builder, belongsToA(operand) ? firstM : firstN};
  }
  Integer read(qthread::Register source) {
    return {builder, qthread::ReadOp::create(builder, source)};
  }
  FragmentType getFragmentType(int64_t rows, int64_t columns,
                               bool isInteger = false) {
    return builder.getType<FragmentType>(rows, columns, isInteger);
  }

  const Problem &problem;
  const Schedule &schedule;
  Block &body;
  ImplicitLocOpBuilder builder;
  int shrink = getShrink(problem, schedule);
  FragmentOrder order = problem.getOrder();
  bool isExact = sumsIntegers(problem);

  Value tileA;
  Value tileB;
  /// What multiplies each step's sums, what goes into decoding, and what only
  /// the whole sums meet.
  SmallVector<Factor> scales;
  SmallVector<Factor> decoded;
  SmallVector<Factor> finals;
  /// Where each of the warpgroup's fragments begins in the tall tile.
  SmallVector<Value> fragmentRows;
  Value firstM;
  Value firstN;
};

} // namespace

static bool isScale(Operand operand) {
  return llvm::is_contained({Operand::AScale, Operand::AOuterScale,
                             Operand::BScale, Operand::BOuterScale},
                            operand);
}

static const Factor *findFactor(ArrayRef<Factor> factors, Operand operand) {
  const auto *found = llvm::find_if(
      factors, [&](const Factor &factor) { return factor.operand == operand; });
  return found == factors.end() ? nullptr : found;
}

Value Tiler::getMatrix(Operand operand) const {
  std::vector<Operand> operands = problem.getOperands();
  return body.getArgument(1 + llvm::find(operands, operand) - operands.begin());
}

void Tiler::allocateTiles() {
  auto allocate = [&](Operand operand, int64_t rows, int64_t columns,
                      int swizzle) -> Value {
    Type element =
        cast<GlobalType>(getMatrix(operand).getType()).getElementType();
    return AllocOp::create(
        builder,
        builder.getType<SharedType>(ArrayRef{rows, columns}, element, swizzle),
        /*offset=*/nullptr);
  };
  tileA =
      allocate(Operand::A, schedule.tileM, schedule.tileK, hopper::slabBytes);
  int rows = problem.transposed ? schedule.tileK : schedule.tileN;
  int columns = problem.transposed ? schedule.tileN : schedule.tileK;
  tileB = problem.hasNarrowWeights()
              ? allocate(Operand::B, rows / FragmentOrder::side,
                         columns / order.countSquareColumns() *
                             order.countSquareWords(),
                         0)
              : allocate(Operand::B, rows, columns, hopper::slabBytes);

  for (Operand operand : getFactors(problem)) {
    FactorTile shape = getFactorTile(problem, schedule, operand);
    Factor factor{operand, shape,
                  allocate(operand, shape.segments, shape.entries, 0)};
    if (shape.isDecoded)
      decoded.push_back(factor);
    else
      (isScale(operand) && !isExact ? scales : finals).push_back(factor);
  }
}

void Tiler::copyCodes(Integer step, Integer column) {
  Value matrixA =
      getMatrix(problem.reordersA() ? Operand::Workspace : Operand::A);
  CopyOp::create(builder, matrixA, firstM, column, tileA,
                 getTileAlignment(problem, Operand::A),
                 schedule.multicast == Multicast::A);

  Integer row = getFirstRow(Operand::B);
  if (problem.hasNarrowWeights()) {
    // Count in squares. Their padding takes up the rest of either shift.
    int depth = order.countSquareColumns();
    row = (row + getNShift(problem)) / FragmentOrder::side;
    column = step * (schedule.tileK / depth) - getKShift(problem) / depth;
  }
  if (problem.transposed)
    std::swap(row, column);
  if (problem.hasNarrowWeights())
    column = column * order.countSquareWords();
  CopyOp::create(builder, getMatrix(Operand::B), row, column, tileB,
                 getTileAlignment(problem, Operand::B),
                 schedule.multicast == Multicast::B, schedule.stream);
}

void Tiler::loadFactor(const Factor &factor, Integer column) {
  const FactorTile &shape = factor.shape;
  Value matrix = getMatrix(factor.operand);
  Integer row = getFirstRow(factor.operand);
  if (!shape.changesAlongK)
    column = Integer(builder, 0);
  if (shape.isDecoded && problem.transposed)
    std::swap(row, column);
  if (!shape.isBox) {
    GatherOp::create(builder, matrix, row, column, factor.tile, shape.blocking,
                     shape.rowStep, shape.columnStep,
                     factor.operand == Operand::Bias ? getOutputOrder()
                                                     : Value());
    return;
  }
  BlockAxis blocks = shape.blocking.columns;
  Integer block = blocks.isWhole() ? Integer(builder, 0)
                                   : (column + blocks.origin) / blocks.size;
  CopyOp::create(builder, matrix, block, row, factor.tile,
                 hopper::tmaAlignment);
}

Value Tiler::decode(int fragment, int begin, int depth) {
  auto getTile = [&](Operand operand) {
    const Factor *factor = findFactor(decoded, operand);
    return factor ? factor->tile : Value();
  };
  MLIRContext *context = builder.getContext();
  Type element = isFp8(problem.a.codes) ? getType(context, ElementType::E4M3)
                                        : getTypeOfElements(tileA.getType());
  auto type = builder.getType<OperandType>(
      ArrayRef<int64_t>{hopper::mmaRows, depth}, element);
  return DecodeOp::create(
      builder, type, tileB, getType(context, problem.b.codes),
      fragmentRows[fragment], begin, problem.transposed, shrink,
      getTile(Operand::BZero), getTile(Operand::BScale),
      getTile(Operand::BOffset), getTile(Operand::BOuterScale));
}

Value Tiler::spread(const Factor &factor, int fragment, int column) {
  bool tall = isTall(factor.operand);
  bool isInteger = getTypeOfElements(factor.tile.getType()).isInteger();
  return SpreadOp::create(
      builder,
      tall ? getFragmentType(hopper::mmaRows, 1, isInteger)
           : getFragmentType(1, schedule.getWidth(), isInteger),
      factor.tile, column / factor.shape.columnStep,
      tall ? fragmentRows[fragment] : Value(), factor.shape.rowStep);
}

SmallVector<Value> Tiler::emitStep(Integer step, SmallVector<Value> sums) {
  Integer column = step * schedule.tileK - getKShift(problem);
  copyCodes(step, column);
  for (const Factor &factor : decoded)
    loadFactor(factor, column);
  int run = schedule.tileK;
  if (decodesWeights(problem))
    run = std::gcd(run, getDecodeDepth(problem, schedule));
  for (const Factor &scale : scales) {
    loadFactor(scale, column);
    run = std::gcd(run, scale.shape.columnStep);
  }

  // Equal spreads share one value, which shows later passes that they are
  // equal.
  DenseMap<std::tuple<Value, int, int>, Value> spreads;
  for (int begin = 0; begin < schedule.tileK; begin += run) {
    for (auto [fragment, sum] : llvm::enumerate(sums)) {
      SmallVector<Value> factors;
      for (const Factor &scale : scales) {
        int index = isTall(scale.operand) ? static_cast<int>(fragment) : 0;
        Value &known =
            spreads[{scale.tile, index, begin / scale.shape.columnStep}];
        if (!known)
          known = spread(scale, index, begin);
        factors.push_back(known);
      }
      Value tall = schedule.swap ? tileB : tileA;
      Value row = fragmentRows[fragment];
      if (decodesWeights(problem)) {
        tall = decode(static_cast<int>(fragment), begin, run);
        row = nullptr;
      }
      sum = MmaOp::create(builder, sum.getType(), tall, row,
                          schedule.swap ? tileA : tileB, begin, begin + run,
                          sum, factors);
    }
  }
  return sums;
}

Value Tiler::finishSum(Value sum, int fragment) {
  auto addProduct = [&](Operand lhs, Operand rhs, bool negated) {
    if (!findFactor(finals, lhs))
      return;
    Value first = spread(*findFactor(finals, lhs), fragment, 0);
    sum = AddProductOp::create(builder, sum, first,
                               spread(*findFactor(finals, rhs), fragment, 0),
                               negated);
  };
  addProduct(Operand::AZero, Operand::BSums, /*negated=*/true);
  if (isExact)
    sum = ConvertOp::create(builder, sum);

  SmallVector<Value> factors;
  for (const Factor &factor : finals)
    if (isScale(factor.operand))
      factors.push_back(spread(factor, fragment, 0));
  if (shrink != 0)
    factors.push_back(
        SplatOp::create(builder, getFragmentType(hopper::mmaRows, 1),
                        builder.getF32FloatAttr(std::ldexp(1.0F, shrink))));
  if (!factors.empty())
    sum = ScaleOp::create(builder, sum, factors);

  addProduct(Operand::ASums, Operand::BOffset, /*negated=*/false);
  if (const Factor *bias = findFactor(finals, Operand::Bias))
    sum = AddOp::create(builder, sum, spread(*bias, fragment, 0));
  return sum;
}

void Tiler::emitOutputTile() {
  Integer zero(builder, 0);
  for (const Factor &factor : finals)
    loadFactor(factor, zero);

  SmallVector<Value> empty(fragmentRows.size());
  for (Value &sum : empty)
    sum =
        ZeroOp::create(builder, getFragmentType(hopper::mmaRows,
                                                schedule.getWidth(), isExact));
  Integer steps(builder, countKSteps(problem, schedule.tileK));
  auto loop =
      scf::ForOp::create(builder, zero, steps, Integer(builder, 1), empty);
  builder.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(builder,
                       emitStep({builder, loop.getInductionVar()},
                                SmallVector<Value>(loop.getRegionIterArgs())));

  builder.setInsertionPointAfter(loop);
  SmallVector<Value> sums = loop.getResults();
  for (auto [fragment, sum] : llvm::enumerate(sums))
    sum = finishSum(sum, static_cast<int>(fragment));
  for (auto [sum, offset] : llvm::zip_equal(sums, fragmentRows)) {
    Integer row = getFirstRow(Operand::A);
    Integer column = getFirstRow(Operand::B);
    Integer &tall = schedule.swap ? column : row;
    tall = tall + offset;
    StoreOp::create(builder, sum, getMatrix(Operand::Out), row, column,
                    schedule.swap, getOutputOrder());
  }
}

/// Items go down a band of M, then along N, then to the next band.
void Tiler::locateTile(Integer item, Integer itemsM, int64_t itemsN) {
  int64_t itemsInBand = schedule.band * itemsN;
  Integer indexM = item / itemsInBand * schedule.band;
  Integer indexN = item % itemsInBand;
  if (schedule.band > 1) {
    Integer height = (itemsM - indexM).min(schedule.band);
    indexM = indexM + indexN % height;
    indexN = indexN / height;
  }
  if (schedule.multicast != Multicast::None) {
    Integer &paired = schedule.multicast == Multicast::B ? indexM : indexN;
    paired = paired * 2;
    paired = paired + read(qthread::Register::ClusterRank);
  }
  firstM = indexM * schedule.tileM;
  firstN = indexN * schedule.tileN - getNShift(problem);
}

void Tiler::emitKernel() {
  allocateTiles();
  Integer warpgroup =
      Integer(builder, WarpOp::create(builder)) / hopper::warpgroupWarps;
  Integer top = warpgroup * (schedule.getHeight() / schedule.warpgroups);
  for (int fragment = 0; fragment < schedule.countFragments(); ++fragment)
    fragmentRows.push_back(top + fragment * hopper::mmaRows);

  Integer itemsM =
      Integer(builder, body.getArgument(0)).divideCeil(schedule.getWorkRows());
  int64_t itemsN = llvm::divideCeilSigned(problem.n + getNShift(problem),
                                          schedule.getWorkColumns());
  Integer items = itemsM * itemsN;
  Integer first = read(qthread::Register::ClusterId);
  Integer stride = read(qthread::Register::ClusterCount);
  qthread::GridWaitOp::create(builder);
  qthread::GridLaunchNextOp::create(builder);
  if (problem.reordersA())
    ReorderOp::create(builder, getMatrix(Operand::A),
                      getMatrix(Operand::BGroupIndex),
                      getMatrix(Operand::Workspace));
  auto loop = scf::ForOp::create(builder, first, items, stride);
  func::ReturnOp::create(builder);

  builder.setInsertionPointToStart(loop.getBody());
  locateTile({builder, loop.getInductionVar()}, itemsM, itemsN);
  emitOutputTile();
}

/// Empties `function`, and gives it M and a matrix for each operand.
static Block &resetAsKernel(func::FuncOp function, const Problem &problem) {
  Builder builder(function);
  SmallVector<Type> types{builder.getI32Type()};
  for (Operand operand : problem.getOperands()) {
    ElementType stored = problem.getStorage(operand, 1).type;
    Type element = isInteger(stored)
                       ? builder.getIntegerType(8 * getByteWidth(stored))
                       : getType(builder.getContext(), stored);
    types.push_back(builder.getType<GlobalType>(
        getShape(problem, operand), element, problem.getAlignment(operand),
        isConstant(problem, operand)));
  }
  function.eraseBody();
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setFunctionType(builder.getFunctionType(types, {}));
  return *function.addEntryBlock();
}

namespace {

struct Tile : qgemm::impl::TilePassBase<Tile> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!holdsProduct(function))
      return;
    FailureOr<Product> product = readProduct(function);
    if (failed(product))
      return signalPassFailure();

    Problem problem = product->problem.getPacked();
    Schedule schedule = Schedule::get(product->matmul.getScheduleAttr());
    if (std::optional<Refusal> refusal = checkSchedule(problem, schedule)) {
      product->matmul.emitOpError("cannot be scheduled: ") << refusal->reason;
      return signalPassFailure();
    }

    Location location = product->matmul.getLoc();
    Tiler(problem, schedule, resetAsKernel(function, problem), location)
        .emitKernel();
    function->setAttr(QGemmDialect::scheduleName,
                      schedule.getAttribute(&getContext()));
    LaunchShape{.threads = schedule.warpgroups * hopper::warpgroupThreads,
                .clusterSize = schedule.multicast == Multicast::None ? 1 : 2,
                .occupancy = schedule.occupancy,
                .workRows = schedule.getWorkRows(),
                .workColumns = schedule.getWorkColumns()}
        .attachTo(function);
  }
};

} // namespace
