//===- Tiles.cpp - A product's operands in shared memory ------------------===//

#include "Tiles.h"

#include <numeric>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

bool qgemm::isScale(Operand operand) {
  return llvm::is_contained({Operand::AScale, Operand::AOuterScale,
                             Operand::BScale, Operand::BOuterScale},
                            operand);
}

const Factor *qgemm::findFactor(ArrayRef<Factor> factors, Operand operand,
                                int part) {
  const auto *found = llvm::find_if(factors, [&](const Factor &factor) {
    return factor.operand == operand && factor.serves(part);
  });
  return found == factors.end() ? nullptr : found;
}

Value Tiles::allocate(Operand operand, int64_t rows, int64_t columns,
                      int swizzle) {
  Type element =
      cast<GlobalType>(builder.getMatrix(operand).getType()).getElementType();
  return AllocOp::create(
      builder,
      builder.getType<SharedType>(ArrayRef{rows, columns}, element, swizzle),
      /*offset=*/nullptr);
}

Tiles::Tiles(KernelBuilder &builder, const Schedule &schedule)
    : builder(builder), schedule(schedule) {
  tileA =
      allocate(Operand::A, schedule.tileM, schedule.tileK, hardware::slabBytes);
  int rows = problem.transposed ? schedule.tileK : schedule.tileN;
  int columns = problem.transposed ? schedule.tileN : schedule.tileK;
  for (int part = 0; part < problem.countParts(); ++part)
    tilesB.push_back(
        problem.hasNarrowWeights()
            ? allocate(Operand::B, rows / FragmentOrder::side,
                       int64_t{columns} / order.countSquareColumns() *
                           order.countSquareWords(),
                       0)
            : allocate(Operand::B, rows, columns, hardware::slabBytes));

  for (Operand operand : getFactors(problem)) {
    FactorTile shape = getFactorTile(problem, schedule, operand);
    SmallVector<Factor> &undecoded =
        isScale(operand) && !sumsIntegers(problem) ? scales : finals;
    for (int part = 0; part < countTiles(problem, operand); ++part)
      (shape.isDecoded ? decoded : undecoded)
          .push_back({operand, shape,
                      allocate(operand, shape.segments, shape.entries, 0),
                      part});
  }
}

Value Tiles::getOutputOrder() const {
  return problem.reordersOutput() ? builder.getMatrix(Operand::BGroupIndex)
                                  : Value();
}

void Tiles::moveTo(Integer row, Integer column) {
  firstM = row;
  firstNs.clear();
  for (int part = 0; part < problem.countParts(); ++part)
    firstNs.push_back(column + part * problem.getOutputColumns());
}

Integer Tiles::getFirstRow(Operand operand, int part) const {
  return {builder, belongsToA(operand) ? firstM : firstNs[part]};
}

void Tiles::copyWeights(Integer step, Integer column, int part) {
  Integer row = getFirstRow(Operand::B, part);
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
  CopyOp::create(builder, builder.getMatrix(Operand::B), row, column,
                 tilesB[part], getTileAlignment(problem, Operand::B),
                 schedule.multicast == Multicast::B, schedule.stream);
}

void Tiles::loadFactor(const Factor &factor, Integer column) {
  const FactorTile &shape = factor.shape;
  Value matrix = builder.getMatrix(factor.operand);
  Integer row = getFirstRow(factor.operand, factor.part);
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
                 hardware::tmaAlignment);
}

void Tiles::loadStep(Integer step) {
  currentStep = step;
  Integer column = step * schedule.tileK - getKShift(problem);
  CopyOp::create(
      builder,
      builder.getMatrix(problem.reordersA() ? Operand::Workspace : Operand::A),
      firstM, column, tileA, getTileAlignment(problem, Operand::A),
      schedule.multicast == Multicast::A);
  for (int part = 0; part < problem.countParts(); ++part)
    copyWeights(step, column, part);
  for (const Factor &factor : llvm::concat<const Factor>(decoded, scales))
    if (!factor.shape.coversK)
      loadFactor(factor, column);
}

void Tiles::loadOnce() {
  for (const Factor &factor : scales)
    if (factor.shape.coversK)
      loadFactor(factor, Integer(builder, -getKShift(problem)));
  for (const Factor &factor : finals)
    loadFactor(factor, Integer(builder, 0));
}

int Tiles::getRun() const {
  int run = schedule.tileK;
  if (decodesWeights(problem))
    run = std::gcd(run, getDecodeDepth(problem, schedule));
  for (const Factor &scale : scales)
    run = std::gcd(run, scale.shape.columnStep);
  return run;
}

bool Tiles::paddingMayOverflow() const {
  if (getBitWidth(problem.a.codes) != 16 ||
      !(problem.b.zero || problem.b.offset))
    return false;
  bool hasInnerPadding = getKShift(problem) != 0 ||
                         (!problem.transposed &&
                          (problem.gaps != 0 || problem.getColumnPadding()));
  return llvm::any_of(decoded, [&](const Factor &factor) {
    if (isInteger(getFactorType(problem, factor.operand)))
      return false;
    // Past its last block, a box of factors is zero.
    const Blocking &blocking = factor.shape.blocking;
    BlockAxis axis = problem.transposed ? blocking.rows : blocking.columns;
    bool endsInZeros = factor.shape.isBox && !axis.isWhole() &&
                       (axis.origin + problem.k) % axis.size == 0;
    return hasInnerPadding || (problem.k % schedule.tileK != 0 && !endsInZeros);
  });
}

Value Tiles::decode(SumPlace place, int begin) {
  auto getTile = [&](Operand operand) {
    const Factor *factor = findFactor(decoded, operand, place.part);
    return factor ? factor->tile : Value();
  };
  MLIRContext *context = builder.getContext();
  Type element = isFp8(problem.a.codes) ? getType(context, ElementType::E4M3)
                                        : getTypeOfElements(tileA.getType());
  auto type = builder.getType<OperandType>(
      ArrayRef<int64_t>{hardware::mmaRows, getRun()}, element);
  return DecodeOp::create(
      builder, type, tilesB[place.part], getType(context, problem.b.codes),
      place.row, begin, problem.transposed, getShrink(problem, schedule),
      paddingMayOverflow(), getTile(Operand::BZero), getTile(Operand::BScale),
      getTile(Operand::BOffset), getTile(Operand::BOuterScale));
}

Value Tiles::multiply(Value sum, SumPlace place, int begin,
                      ValueRange factors) {
  Value tall = tileA;
  Value wide = tilesB[place.part];
  if (schedule.swap)
    std::swap(tall, wide);
  bool decodes = decodesWeights(problem);
  return MmaOp::create(builder, sum.getType(),
                       decodes ? decode(place, begin) : tall,
                       decodes ? nullptr : place.row, wide, begin,
                       begin + getRun(), sum, factors);
}

Value Tiles::spread(const Factor &factor, SumPlace place, int column) {
  bool tall = isTall(factor.operand);
  auto type = builder.getType<FragmentType>(
      tall ? hardware::mmaRows : 1, tall ? 1 : schedule.getWidth(),
      getTypeOfElements(factor.tile.getType()).isInteger());
  Value skip = factor.shape.coversK
                   ? Integer(builder, currentStep) *
                         (schedule.tileK / factor.shape.columnStep)
                   : Value();
  ElementType stored = getFactorType(problem, factor.operand);
  // Packing refuses an 8-bit NaN.
  bool isChecked = problem.packed && isWeight(factor.operand);
  return SpreadOp::create(
      builder, type, factor.tile, column / factor.shape.columnStep, skip,
      tall ? place.row : Value(), factor.shape.rowStep,
      isChecked && getByteWidth(stored) == 1 && !isInteger(stored));
}
