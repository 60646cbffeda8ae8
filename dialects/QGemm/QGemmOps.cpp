//===- QGemmOps.cpp - Verifiers of the qgemm ops --------------------------===//

#include "QGemm/QGemm.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qgemm;

#define GET_OP_CLASSES
#include "QGemm/Ops.cpp.inc"

static std::string formatExtent(int64_t extent) {
  return ShapedType::isDynamic(extent) ? "?" : std::to_string(extent);
}

static int64_t getExtent(Value matrix, unsigned axis) {
  return axis == 0 ? getRows(matrix) : getColumns(matrix);
}

/// The side of a vector, or of each of a stack of them.
static int64_t getLength(Value vector) { return getColumns(vector); }

/// Checks that `values`, if present, has `rank` sides and another for any
/// `experts`.
static LogicalResult verifyStack(Operation *op, StringRef name, Value values,
                                 int64_t rank, std::optional<int64_t> experts) {
  auto type = values ? cast<ShapedType>(values.getType()) : nullptr;
  if (!type ||
      (experts ? type.getRank() == rank + 1 && type.getDimSize(0) == *experts
               : type.getRank() == rank))
    return success();
  InFlightDiagnostic error = op->emitOpError()
                             << name << " is " << type << ", but must ";
  return experts
             ? error << "be a stack of " << *experts << ", one for each expert"
             : error << "not be a stack";
}

LogicalResult qgemm::verifyExpertCount(Operation *op, int64_t experts) {
  if (experts >= 1 && experts <= maxExperts)
    return success();
  return op->emitOpError() << "has " << formatExtent(experts)
                           << " experts, but needs a fixed number from 1 to "
                           << maxExperts;
}

static LogicalResult verifyCounts(Operation *op, Value counts,
                                  int64_t experts) {
  if (getLength(counts) == experts)
    return success();
  return op->emitOpError() << "has " << formatExtent(getLength(counts))
                           << " live_rows, but " << experts << " experts";
}

LogicalResult qgemm::verifyLiveRows(Operation *op, Value matrix, Value counts) {
  std::optional<int64_t> experts = countExperts(matrix);
  if (!experts)
    return counts ? verifyExpertCount(op, getLength(counts)) : success();
  if (!counts)
    return op->emitOpError("needs live_rows, as its rows are a stack");
  return verifyCounts(op, counts, *experts);
}

LogicalResult qgemm::verifyExtents(Operation *op, Value matrix) {
  if (failed(verifyExpertCount(op, countExperts(matrix).value_or(1))))
    return failure();
  int64_t rows = getRows(matrix);
  int64_t columns = getColumns(matrix);
  if (columns < 1 || columns > maxExtent)
    return op->emitOpError() << "has K = " << formatExtent(columns)
                             << ", but needs a fixed K of 1 to " << maxExtent;
  if (rows > maxExtent)
    return op->emitOpError()
           << "has " << rows << " rows, but the limit is " << maxExtent;
  return success();
}

//===----------------------------------------------------------------------===//
// DequantizeOp
//===----------------------------------------------------------------------===//

int64_t DequantizeOp::countUnevenGroups() {
  Blocking blocking = getScaleBlock().getBlocking();
  if (!getGroupIndex() || blocking.columns.isWhole())
    return 0;
  int64_t count = getExtent(getScale(), blocking.columnMajor ? 0 : 1);
  return count > blocking.columns.countBlocks(getColumns(getCodes())) ? count
                                                                      : 0;
}

/// Checks that `values` holds one value for each `block` of the op's codes.
static LogicalResult verifyPerBlock(DequantizeOp op, StringRef name,
                                    Value values, BlockAttr block) {
  if (!values != !block)
    return op.emitOpError() << "needs " << name << " and its block together";
  if (!values)
    return success();
  if (failed(verifyStack(op, name, values, 2, countExperts(op.getCodes()))))
    return failure();

  Blocking blocking = block.getBlocking();
  for (auto [index, axis] :
       llvm::enumerate(std::array{blocking.rows, blocking.columns})) {
    int64_t extent = getExtent(op.getCodes(), index);
    int64_t needed = ShapedType::isDynamic(extent) && !axis.isWhole()
                         ? extent
                         : axis.countBlocks(extent);
    if (index == 1 && !axis.isWhole())
      needed = std::max(needed, op.countUnevenGroups());
    int64_t found = getExtent(values, blocking.columnMajor ? 1 - index : index);
    if (found != needed)
      return op.emitOpError()
             << name << " has " << formatExtent(found) << " blocks along "
             << (index == 0 ? "the rows" : "K") << ", but " << block << " on "
             << formatExtent(extent) << " needs " << formatExtent(needed);
  }
  return success();
}

static bool covers(BlockAxis outer, BlockAxis inner) {
  return outer.isWhole() || (!inner.isWhole() && outer.size % inner.size == 0 &&
                             outer.origin % inner.size == inner.origin);
}

LogicalResult DequantizeOp::verify() {
  if (failed(verifyExtents(*this, getCodes())) ||
      failed(verifyPerBlock(*this, "zero", getZero(), getZeroBlockAttr())) ||
      failed(verifyPerBlock(*this, "scale", getScale(), getScaleBlock())) ||
      failed(
          verifyPerBlock(*this, "offset", getOffset(), getOffsetBlockAttr())) ||
      failed(verifyPerBlock(*this, "outer_scale", getOuterScale(),
                            getOuterBlockAttr())))
    return failure();

  Type codeType = getElementTypeOrSelf(getCodes());
  if (getZero() && !codeType.isInteger())
    return emitOpError() << "has zero points, but its codes are " << codeType
                         << ", not integers";

  if (Value index = getGroupIndex()) {
    if (failed(verifyStack(*this, "group_index", index, 1,
                           countExperts(getCodes()))))
      return failure();
    if (getLength(index) != getExtent(getCodes(), 1))
      return emitOpError() << "has a group_index of "
                           << formatExtent(getLength(index))
                           << " values, but K = " << getExtent(getCodes(), 1);
    BlockAxis groups = getScaleBlock().getBlocking().columns;
    for (BlockAttr block : {getScaleBlock(), getZeroBlockAttr(),
                            getOffsetBlockAttr(), getOuterBlockAttr()})
      if (BlockAxis axis = block ? block.getBlocking().columns : BlockAxis();
          !axis.isWhole() && (axis != groups || axis.origin != 0))
        return emitOpError()
               << "has a group_index, so " << block
               << " must span K or have the scale's groups, with no origin";
  }

  if (BlockAttr outerBlock = getOuterBlockAttr()) {
    Blocking outer = outerBlock.getBlocking();
    Blocking inner = getScaleBlock().getBlocking();
    if (!covers(outer.rows, inner.rows) ||
        !covers(outer.columns, inner.columns))
      return emitOpError() << "outer_scale's " << outerBlock
                           << " cuts through scale's " << getScaleBlock();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// MatmulOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyExperts(MatmulOp op) {
  std::optional<int64_t> experts = countExperts(op.getB());
  if (experts.has_value() != (op.getLiveRows() || op.getRowExperts()) ||
      (op.getLiveRows() && op.getRowExperts()))
    return op.emitOpError(
        "needs one of live_rows and row_experts if, and only if, b is a stack");
  if (Value index = op.getRowExperts();
      index && getLength(index) != getRows(op.getA()))
    return op.emitOpError()
           << "has " << formatExtent(getLength(index))
           << " row_experts, but M = " << formatExtent(getRows(op.getA()));
  std::optional<int64_t> masked =
      op.getLiveRows() && countExperts(op.getA()) ? experts : std::nullopt;
  return failure(
      failed(verifyStack(op, "a", op.getA(), 2, masked)) ||
      failed(verifyStack(op, "the result", op.getResult(), 2, masked)) ||
      failed(verifyStack(op, "row_sums", op.getRowSums(), 1, masked)) ||
      failed(verifyStack(op, "bias", op.getBias(), 1, experts)) ||
      (op.getLiveRows() &&
       failed(verifyCounts(op, op.getLiveRows(), experts.value_or(0)))));
}

LogicalResult MatmulOp::verify() {
  if (failed(verifyExtents(*this, getA())) ||
      failed(verifyExtents(*this, getB())) || failed(verifyExperts(*this)))
    return failure();

  FailureOr<int64_t> rows = verifyRows();
  if (failed(rows))
    return failure();
  int64_t m = *rows;
  int64_t n = getExtent(getB(), getTransposed() ? 1 : 0);
  int64_t k = getExtent(getB(), getTransposed() ? 0 : 1);
  if (getExtent(getA(), 1) != k)
    return emitOpError() << "has K = " << getExtent(getA(), 1)
                         << " in a, but K = " << formatExtent(k) << " in b";
  if (n < 1)
    return emitOpError() << "has N = " << formatExtent(n)
                         << ", but needs a fixed N of at least 1";
  if (getExtent(getResult(), 0) != m || getExtent(getResult(), 1) != n)
    return emitOpError() << "returns " << getType() << ", but the GEMM is "
                         << formatExtent(m) << " x " << n;
  if (getRowSums() && getLength(getRowSums()) != m)
    return emitOpError() << "has " << formatExtent(getLength(getRowSums()))
                         << " row_sums, but M = " << formatExtent(m);
  if (getBias() && getLength(getBias()) != n)
    return emitOpError() << "has a bias of "
                         << formatExtent(getLength(getBias()))
                         << " values, but N = " << n;

  if (!getFastAccumulation())
    return success();
  for (Value operand : {getA(), getB()}) {
    auto source = operand.getDefiningOp<DequantizeOp>();
    // The definition may not have been verified yet.
    BlockAttr block = source ? source.getScaleBlockAttr() : nullptr;
    if (!block || block.getBlocking().columns.isWhole())
      continue;
    InFlightDiagnostic error = emitOpError(
        "cannot use fast_accumulation: scales that change along K are applied "
        "when partial sums are promoted");
    error.attachNote(source.getLoc()) << "scaled per " << block << " here";
    return error;
  }
  return success();
}

//===----------------------------------------------------------------------===//
// SiluMulOp
//===----------------------------------------------------------------------===//

LogicalResult SiluMulOp::verify() {
  if (failed(verifyExtents(*this, getInput())) ||
      failed(verifyLiveRows(*this, getInput(), getLiveRows())))
    return failure();
  return verifyHalves(*this, getInput());
}

//===----------------------------------------------------------------------===//
// QuantizeOp
//===----------------------------------------------------------------------===//

Quantization QuantizeOp::getQuantization() {
  Quantization result{
      .codes = getElementType(getCodes()),
      .hasGivenScale = bool(getGivenScale()),
      .recipe =
          static_cast<Recipe>(getRecipe().value_or(RecipeName::InverseScale)),
      .layout = getSwizzled() ? ScaleLayout::Swizzled : ScaleLayout::Plain,
      .powerOfTwo = getPowerOfTwo(),
      .tiesAway = getTiesAway(),
      .sumsCodes = getSumCodes(),
      .hasZero = bool(getZero()),
      .takesLargest = getLargest()};
  if (FloatAttr ceiling = getCeilingAttr())
    result.ceiling = ceiling.getValue().convertToFloat();
  if (FloatAttr floor = getFloorAttr())
    result.floor = floor.getValue().convertToFloat();
  if (getRowSums())
    result.sums = getElementType(getRowSums());
  if (!getScale())
    return result;
  Scale scale{getElementType(getScale()), getBlockAttr().getBlocking()};
  if (scale.type == ElementType::I32 && !getSwizzled()) {
    scale.type = ElementType::E8M0;
    result.layout = ScaleLayout::Packed;
  }
  result.scale = scale;
  return result;
}

/// Why `how` is not a way to quantise; empty if it is.
static StringRef checkQuantization(const Quantization &how, bool hasFloor) {
  bool needsAmax =
      how.recipe == Recipe::InverseAmax || how.recipe == Recipe::Ratio;
  bool isDynamic = how.scale && !how.hasGivenScale;
  if (!how.scale && !how.hasGivenScale)
    return "needs a scale result, a given_scale or both";
  if (isDynamic && how.scale->type == ElementType::E4M3)
    return "has f8E4M3FN scales, which must be under a given_scale";
  bool hasRowScales =
      how.scale == Scale{ElementType::F32, {.rows = {1}, .columns = {}}};
  if (how.takesLargest && (!how.isStatic() || !hasRowScales || how.hasZero))
    return "has largest, which needs a given_scale, an f32 scale for each row "
           "and no zero";
  if (how.hasZero && (how.codes != ElementType::S8 || !hasRowScales ||
                      how.sums || how.powerOfTwo || how.hasCeiling()))
    return "has a zero, which needs si8 codes and an f32 scale for each row, "
           "and no row_sums, power_of_two or ceiling";
  if (how.hasZero && needsAmax)
    return "has a zero, which needs the recipe inverse_scale or divide";
  if (bool isAbove = how.ceiling >= how.floor;
      how.hasCeiling() && (!isDynamic || !isAbove))
    return "has a ceiling, which needs no given_scale, and no higher floor";
  if (how.isStatic() && how.scale && !how.takesLargest &&
      (!hasRowScales || isFp8(how.codes)))
    return "has a given_scale, so its scales must be f8E4M3FN, or an f32 for "
           "each row of codes that have no NaN";
  if (how.sumsCodes && (!how.sums || !hasRowScales || !isInteger(how.codes)))
    return "has sum_codes, which needs row_sums, integer codes and an f32 "
           "scale for each row";
  if (how.layout == ScaleLayout::Swizzled && !how.hasGlobalScale())
    return "can swizzle only f8E4M3FN scales";
  if (how.hasGlobalScale() && how.recipe != Recipe::InverseScale)
    return "has a global scale, which leaves no choice of recipe";
  if (!isDynamic && (needsAmax || how.powerOfTwo || hasFloor))
    return "has a given_scale, so it takes no floor or power_of_two, and no "
           "recipe that needs the largest magnitude";
  if (how.powerOfTwo && needsAmax)
    return "has power_of_two, which needs the recipe inverse_scale or divide";
  if (how.layout == ScaleLayout::Packed && !how.powerOfTwo)
    return "packs its scales, which needs power_of_two";
  if (how.tiesAway && how.codes != ElementType::S8)
    return "has ties_away, which only integer codes have";
  // Outside these, a scale or its inverse could leave the normal floats.
  if (bool isUsable = how.floor >= 1e-30F && how.floor <= 1e30F; !isUsable)
    return "needs a floor from 1e-30 to 1e30";
  return {};
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyExtents(*this, getInput())) ||
      failed(verifyLiveRows(*this, getInput(), getLiveRows())))
    return failure();
  if (!getScale() != !getBlockAttr())
    return emitOpError("needs scale and its block together");
  Quantization how = getQuantization();
  if (StringRef reason = checkQuantization(how, bool(getFloorAttr()));
      !reason.empty())
    return emitOpError(reason);
  if (how.takesLargest && getLiveRows())
    return emitOpError("cannot have both largest and live_rows");

  int64_t columns = getColumns(getInput());
  if (how.codes == ElementType::E2M1 && columns % 2 != 0)
    return emitOpError() << "packs codes in pairs, but a row has " << columns
                         << " values";
  using Entry = std::pair<Operand, Value>;
  for (auto [operand, value] :
       {Entry{Operand::GivenScale, getGivenScale()},
        Entry{Operand::Out, getCodes()}, Entry{Operand::OutScale, getScale()},
        Entry{Operand::OutSums, getRowSums()},
        Entry{Operand::OutZero, getZero()}}) {
    Buffer buffer = how.describe(operand, columns);
    buffer.planes = countExperts(getInput()).value_or(0);
    TensorShape shape(buffer, getRows(getInput()));
    if (Type needed = RankedTensorType::get(
            shape.sides, qgemm::getType(getContext(), shape.type));
        value && value.getType() != needed)
      return emitOpError() << "has " << value.getType() << " for "
                           << getName(operand) << ", but needs " << needed;
  }
  return success();
}
