//===- OperandTiles.cpp - A product's operands in shared memory -----------===//

#include "OperandTiles.h"

#include "qgemm/Schedule/Chunks.h"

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

Value OperandTiles::allocate(Operand operand, int64_t rows, int64_t columns,
                             int swizzle) {
  Type element =
      cast<GlobalType>(builder.getMatrix(operand).getType()).getElementType();
  return AllocOp::create(
      builder,
      builder.getType<SharedType>(ArrayRef{rows, columns}, element, swizzle),
      /*offset=*/nullptr);
}

OperandTiles::OperandTiles(KernelBuilder &builder, const GemmSpec &gemm,
                           const Schedule &schedule)
    : builder(builder), gemm(gemm), schedule(schedule) {
  tileA =
      allocate(Operand::A, schedule.tileM, schedule.tileK, hardware::slabBytes);
  int rows = gemm.transposed ? schedule.tileK : schedule.tileN;
  int columns = gemm.transposed ? schedule.tileN : schedule.tileK;
  for (int part = 0; part < gemm.countParts(); ++part)
    tilesB.push_back(
        gemm.hasNarrowWeights()
            ? allocate(Operand::B, rows / FragmentOrder::side,
                       int64_t{columns} / order.countBrickColumns() *
                           order.countBrickWords(),
                       0)
            : allocate(Operand::B, rows, columns, hardware::slabBytes));
  if (looksUpCodes(gemm)) {
    auto type = builder.getType<SharedType>(
        ArrayRef<int64_t>{FragmentOrder::tableRows, hardware::warpThreads},
        builder.getI32Type(), 0);
    table = AllocOp::create(builder, type, /*offset=*/nullptr);
    TabulateOp::create(builder, table,
                       getType(builder.getContext(), gemm.b.codes),
                       getTypeOfElements(tileA.getType()));
  }

  for (Operand operand : getFactors(gemm)) {
    FactorTile shape = getFactorTile(gemm, schedule, operand);
    SmallVector<Factor> &undecoded =
        isScale(operand) && !sumsIntegers(gemm) ? scales : finals;
    for (int part = 0; part < countTiles(gemm, operand); ++part)
      (shape.isDecoded ? decoded : undecoded)
          .push_back({operand, shape,
                      allocate(operand, shape.segments, shape.entries, 0),
                      part});
  }
}

Value OperandTiles::getOutputOrder() const {
  return gemm.reordersOutput() ? builder.getMatrix(Operand::BGroupIndex)
                               : Value();
}

Integer OperandTiles::countStreams() const {
  Integer items = builder.getItems();
  Integer clusters = builder.read(qthread::Register::ClusterCount);
  // After several waves of experts, blocks start one by one, and a wait would
  // only delay the last.
  Integer paced = gemm.moeLayout == MoeLayout::Ragged
                      ? (clusters >= items).select(items, 0)
                      : items.min(clusters);
  return paced * (schedule.getWorkColumns() / schedule.tileN);
}

void OperandTiles::moveTo(Integer row, Integer column) {
  firstM = row;
  if (pacesWeights(gemm, schedule))
    streams = countStreams();
  firstNs.clear();
  for (int part = 0; part < gemm.countParts(); ++part)
    firstNs.push_back(column + part * gemm.getPartColumns());
}

Integer OperandTiles::getFirstRow(Operand operand, int part) const {
  return {builder, belongsToA(operand) ? firstM : firstNs[part]};
}

void OperandTiles::copyWeights(Integer step, Integer column, int part) {
  Integer row = getFirstRow(Operand::B, part);
  if (gemm.hasNarrowWeights()) {
    // Count in bricks. Their padding takes up the rest of either shift.
    int width = FragmentOrder::side;
    int depth = order.countBrickColumns();
    if (gemm.transposed)
      std::swap(width, depth);
    row = (row + getNShift(gemm)) / width;
    column = step * (schedule.tileK / depth) - getKShift(gemm) / depth;
  }
  if (gemm.transposed)
    std::swap(row, column);
  if (gemm.hasNarrowWeights())
    column = column * order.countBrickWords();
  CopyOp::create(builder, builder.getMatrix(Operand::B), row, column,
                 tilesB[part], getTileAlignment(gemm, Operand::B),
                 schedule.multicast == Multicast::B, schedule.stream,
                 /*partial=*/false, /*clears=*/nullptr, streams,
                 /*tokens=*/nullptr);
}

void OperandTiles::loadFactor(const Factor &factor, Integer column) {
  const FactorTile &shape = factor.shape;
  Value matrix = builder.getMatrix(factor.operand);
  Integer row = getFirstRow(factor.operand, factor.part);
  if (!shape.changesAlongK)
    column = Integer(builder, 0);
  if (shape.isDecoded && gemm.transposed)
    std::swap(row, column);
  if (!shape.isBox) {
    GatherOp::create(builder, matrix, row, column, factor.tile, shape.blocking,
                     shape.rowStep * (shape.hasOnlyEnds() ? shape.runs - 1 : 1),
                     shape.columnStep,
                     factor.operand == Operand::Bias ? getOutputOrder()
                                                     : Value());
    return;
  }
  BlockAxis blocks = shape.blocking.columns;
  Integer block(builder, 0);
  if (!blocks.isWhole()) {
    // Division is unsigned, and a shard's first tile may begin blocks early.
    int64_t early = shape.earlyBlocks;
    block =
        (column + (blocks.origin + early * blocks.size)) / blocks.size - early;
  }
  // A shard's first tile may begin at a negative row.
  if (shape.rowStep > 1)
    row = (row + hardware::maxTileSide) / shape.rowStep -
          hardware::maxTileSide / shape.rowStep;
  CopyOp::create(builder, matrix, block, row, factor.tile,
                 hardware::tmaAlignment);
}

void OperandTiles::loadStep(Integer step) {
  currentStep = step;
  Integer column = step * schedule.tileK - getKShift(gemm);
  // On the ring's second round, when no product waits for the slower fill.
  Value clears;
  if (clearsMissingRows(gemm, schedule))
    clears = (step >= schedule.stages) & (step < 2 * schedule.stages);
  CopyOp::create(
      builder,
      builder.getMatrix(gemm.reordersA() ? Operand::Workspace : Operand::A),
      firstM, column, tileA, getTileAlignment(gemm, Operand::A),
      schedule.multicast == Multicast::A, /*stream=*/false,
      skipsMissingRows(gemm, schedule), clears, /*streams=*/nullptr,
      gemm.topK != 0 ? builder.getMatrix(Operand::Ids) : Value());
  for (int part = 0; part < gemm.countParts(); ++part)
    copyWeights(step, column, part);
  for (const Factor &factor : llvm::concat<const Factor>(decoded, scales))
    if (!factor.shape.coversK)
      loadFactor(factor, column);
}

void OperandTiles::loadOnce() {
  if (gemm.foldsScales()) {
    Integer zero(builder, 0);
    Value first =
        FetchOp::create(builder, builder.getF32Type(),
                        builder.getMatrix(Operand::BOuterScale), zero, zero);
    Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), first);
    // Cursors stay in uniform registers only if ptxas knows that all lanes
    // agree.
    Integer uniform(builder, qthread::UniformOp::create(builder, bits));
    isWide = uniform >= INT32_MIN;
  }
  for (const Factor &factor : scales)
    if (factor.shape.coversK)
      loadFactor(factor, Integer(builder, -getKShift(gemm)));
  for (const Factor &factor : finals)
    loadFactor(factor, Integer(builder, 0));
}

int OperandTiles::getRun() const {
  int run = schedule.tileK;
  if (decodesWeights(gemm))
    run = std::gcd(run, getDecodeDepth(gemm, schedule));
  for (const Factor &scale : scales)
    run = std::gcd(run, scale.shape.columnStep);
  return run;
}

bool OperandTiles::paddingMayOverflow() const {
  if (getBitWidth(gemm.a.codes) != 16 || !(gemm.b.zero || gemm.b.offset))
    return false;
  bool hasInnerPadding =
      getKShift(gemm) != 0 ||
      (!gemm.transposed && (gemm.gaps != 0 || gemm.getColumnPadding()));
  // The last team's chunk is as long as the others'.
  Chunks chunks = getChunks(gemm, schedule.getArchitecture());
  bool passesEnd =
      gemm.k % schedule.tileK != 0 ||
      (schedule.teams > 1 && int64_t{chunks.count} * chunks.length > gemm.k);
  return llvm::any_of(decoded, [&](const Factor &factor) {
    if (isInteger(getFactorType(gemm, factor.operand)))
      return false;
    // Past its last block, a box of factors is zero.
    const Blocking &blocking = factor.shape.blocking;
    BlockAxis axis = gemm.transposed ? blocking.rows : blocking.columns;
    bool endsInZeros = factor.shape.isBox && !axis.isWhole() &&
                       (axis.origin + gemm.k) % axis.size == 0;
    return hasInnerPadding || (passesEnd && !endsInZeros);
  });
}

Value OperandTiles::decode(SumPlace place, int begin) {
  auto getTile = [&](Operand operand) {
    const Factor *factor = findFactor(decoded, operand, place.part);
    return factor ? factor->tile : Value();
  };
  MLIRContext *context = builder.getContext();
  Type element = isFp8(gemm.a.codes) ? getType(context, ElementType::E4M3)
                                     : getTypeOfElements(tileA.getType());
  if (gemm.foldsScales())
    element = getType(context, ElementType::E5M2);
  auto type = builder.getType<OperandType>(
      ArrayRef<int64_t>{hardware::mmaRows, getRun()}, element);
  return DecodeOp::create(
      builder, type, tilesB[place.part], getType(context, gemm.b.codes),
      place.row, begin, gemm.transposed, getShrink(gemm, schedule),
      paddingMayOverflow(), getTile(Operand::BZero), getTile(Operand::BScale),
      getTile(Operand::BOffset), getTile(Operand::BOuterScale), isWide, table);
}

Value OperandTiles::multiply(Value sum, SumPlace place, int begin,
                             ValueRange factors) {
  Value tall = tileA;
  Value wide = tilesB[place.part];
  if (schedule.swap)
    std::swap(tall, wide);
  bool decodes = decodesWeights(gemm);
  return MmaOp::create(builder, sum.getType(),
                       decodes ? decode(place, begin) : tall,
                       decodes ? nullptr : place.row, wide, begin,
                       begin + getRun(), sum, factors);
}

Value OperandTiles::spread(const Factor &factor, SumPlace place, int column) {
  bool tall = isTall(factor.operand);
  auto type = builder.getType<FragmentType>(
      tall ? hardware::mmaRows : 1, tall ? 1 : schedule.getWidth(),
      getTypeOfElements(factor.tile.getType()).isInteger());
  Value skip = factor.shape.coversK
                   ? Integer(builder, currentStep) *
                         (schedule.tileK / factor.shape.columnStep)
                   : Value();
  ElementType stored = getFactorType(gemm, factor.operand);
  // Packing refuses an 8-bit NaN.
  bool isChecked = gemm.packed && isWeight(factor.operand);
  Value until;
  if (BlockAxis blocks = factor.shape.blocking.rows; factor.shape.hasOnlyEnds())
    until = Integer(builder, blocks.size) -
            (getFirstRow(factor.operand, factor.part) + blocks.origin) %
                blocks.size;
  return SpreadOp::create(
      builder, type, factor.tile, column / factor.shape.columnStep, skip,
      tall ? place.row : Value(), factor.shape.rowStep,
      isChecked && getByteWidth(stored) == 1 && !isInteger(stored), until);
}
