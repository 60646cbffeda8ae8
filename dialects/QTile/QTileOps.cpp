//===- QTileOps.cpp - Verifiers of the qtile ops --------------------------===//

#include "QTile/QTile.h"

using namespace mlir;
using namespace qgemm::qtile;

/// Gives an optional operand the result's type, which is written only once.
static ParseResult
parseSameType(OpAsmParser & /*parser*/,
              std::optional<OpAsmParser::UnresolvedOperand> operand, Type &type,
              Type result) {
  if (operand)
    type = result;
  return success();
}

static void printSameType(OpAsmPrinter & /*printer*/, Operation * /*op*/,
                          Value /*operand*/, Type /*type*/, Type /*result*/) {}

/// A type that is the result's, unless it is given.
static ParseResult parseFromType(OpAsmParser &parser, Type &type, Type result) {
  type = result;
  return succeeded(parser.parseOptionalKeyword("from"))
             ? parser.parseType(type)
             : ParseResult::success();
}

static void printFromType(OpAsmPrinter &printer, Operation * /*op*/, Type type,
                          Type result) {
  if (type != result)
    printer << " from " << type;
}

#define GET_OP_CLASSES
#include "QTile/Ops.cpp.inc"

//===----------------------------------------------------------------------===//
// Experts
//===----------------------------------------------------------------------===//

LogicalResult SelectOp::verify() {
  if (!getStack().getType().isStack())
    return emitOpError("needs a stack of matrices");
  return success();
}

static LogicalResult verifyCounts(Operation *op, GlobalType counts) {
  if (!counts.getElementType().isSignlessInteger(32) ||
      counts.getShape()[0] != 1 || counts.getShape()[1] < 1)
    return op->emitOpError(
        "needs one row of i32, for a fixed number of experts");
  return success();
}

LogicalResult CountTilesOp::verify() {
  return verifyCounts(*this, getCounts().getType());
}

LogicalResult FindTileOp::verify() {
  return verifyCounts(*this, getCounts().getType());
}

LogicalResult ScanOp::verify() {
  if (!getScratch().getType().getElementType().isSignlessInteger(32))
    return emitOpError("needs a tile of i32");
  return success();
}

static LogicalResult verifyRowExperts(Operation *op, GlobalType experts) {
  if (!experts.getElementType().isSignlessInteger(32) ||
      experts.getShape()[0] != 1)
    return op->emitOpError("needs one row of i32, with each row's expert");
  return success();
}

LogicalResult FindExpertOp::verify() {
  return verifyRowExperts(*this, getRowExperts().getType());
}

LogicalResult PoisonOp::verify() {
  return verifyRowExperts(*this, getRowExperts().getType());
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

static GlobalType getPlane(GlobalType type) {
  return type.isStack() ? type.getMatrix() : type;
}

static LogicalResult verifyOrder(Operation *op, TypedValue<GlobalType> order,
                                 GlobalType matrix) {
  if (!order)
    return success();
  ArrayRef<int64_t> shape = getPlane(order.getType()).getShape();
  if (!order.getType().getElementType().isSignlessInteger(32) ||
      shape[0] != 1 || shape[1] < std::max<int64_t>(matrix.getShape()[1], 1))
    return op->emitOpError(
        "needs an order of at least one i32 for each column");
  return success();
}

LogicalResult CopyOp::verify() {
  GlobalType source = getSource().getType();
  SharedType tile = getDestination().getType();
  if (source.getElementType() != tile.getElementType())
    return emitOpError() << "copies " << source.getElementType() << " to "
                         << tile.getElementType();
  if (source.getAlignment() % getAlignment() != 0)
    return emitOpError() << "claims an alignment of " << getAlignment()
                         << ", but its source has " << source.getAlignment();
  if (tile.getSlabColumns() * tile.getElementBytes() % 16 != 0 ||
      std::max(tile.getRows(), tile.getSlabColumns()) > 256)
    return emitOpError("needs rows of a multiple of 16 bytes, in a box of at "
                       "most 256 x 256");
  if (getAlignment() % tile.getElementBytes() != 0)
    return emitOpError("needs an alignment of whole elements");
  if (getPartial() && ShapedType::isStatic(source.getShape()[0]))
    return emitOpError("can be partial only if its source has M rows");
  if (GlobalType tokens = getTokens() ? getTokens().getType() : nullptr;
      tokens && (!tokens.getElementType().isSignlessInteger(32) ||
                 tokens.isStack() || tokens.getShape()[1] < 1))
    return emitOpError("needs tokens of i32, in rows of a fixed length");
  if (getMulticast() && (!usesTma() || tile.getRows() % 16 != 0))
    return emitOpError("can multicast only by TMA, in halves of a multiple of "
                       "8 rows");
  return success();
}

static bool isScaleType(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type, Float8E4M3FNType,
             Float8E8M0FNUType>(type);
}

static bool isPlain(SharedType tile) {
  return tile.getSwizzle() == 0 && tile.getSlabColumns() == tile.getColumns();
}

static LogicalResult verifyScaleTile(Operation *op, SharedType tile) {
  if (!isScaleType(tile.getElementType()) || !isPlain(tile))
    return op->emitOpError()
           << "needs a plain tile of scales, but has " << tile;
  return success();
}

LogicalResult GatherOp::verify() {
  Type element = getSource().getType().getElementType();
  SharedType tile = getDestination().getType();
  if (element != tile.getElementType() || !isPlain(tile))
    return emitOpError() << "needs a plain tile of " << element << ", but has "
                         << tile;
  return verifyOrder(*this, getOrder(), getSource().getType());
}

LogicalResult SpreadOp::verify() {
  SharedType tile = getSource().getType();
  FragmentType type = getType();
  if (type.isFull() || (type.getRows() > 1) != bool(getFirst()))
    return emitOpError("makes 64 x 1 from a first row, or 1 x n without one");
  if (getUntil() &&
      (getFirst() || tile.getColumns() != 2 || getStep() % 8 != 0))
    return emitOpError(
        "takes `until` only for two values, and whole groups of 8 columns");
  if (getSegment() >= tile.getRows() ||
      (!getUntil() &&
       type.getRows() * type.getColumns() > tile.getColumns() * getStep()))
    return emitOpError() << "reads outside " << tile;
  if (!type.getIsInteger())
    return verifyScaleTile(*this, tile);
  Type element = tile.getElementType();
  if (!isPlain(tile) ||
      !(element.isSignlessInteger(8) || element.isSignlessInteger(32)))
    return emitOpError() << "needs a plain tile of i8 or i32, but has " << tile;
  return success();
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

std::array<int64_t, 2> DecodeOp::getWeightShape() {
  SharedType tile = getCodes().getType();
  if (!isPacked())
    return {tile.getRows(), tile.getColumns()};
  FragmentOrder order = getOrder();
  return {tile.getRows() * FragmentOrder::side, tile.getColumns() /
                                                    order.countBrickWords() *
                                                    order.countBrickColumns()};
}

static LogicalResult verifyFactor(DecodeOp op, TypedValue<SharedType> factor,
                                  bool mayBeCodes) {
  if (!factor)
    return success();
  SharedType tile = factor.getType();
  auto [rows, columns] = op.getWeightShape();
  int run = op.getOrder().countSquareColumns();
  if (rows % tile.getColumns() != 0 || columns % (tile.getRows() * run) != 0)
    return op.emitOpError()
           << "cannot spread " << tile << " over " << rows << " x " << columns
           << " weights, in runs of " << run << " columns";
  bool holdsBytes = tile.getElementType().isSignlessInteger(8) && isPlain(tile);
  if (op.getOrder().unitBits == 8 && op.getCodeType().isInteger() &&
      !holdsBytes)
    return op.emitOpError() << "needs a plain tile of i8, but has " << tile;
  if (holdsBytes && (mayBeCodes || op.getOrder().unitBits == 8))
    return success();
  return verifyScaleTile(op, tile);
}

static LogicalResult verifyShrink(DecodeOp op) {
  if (op.getShrink() != 0 &&
      (!isa<Float4E2M1FNType>(op.getCodeType()) || op.getZero() ||
       op.getOffset() || op.getOuter() || !op.getScale() ||
       !isa<Float8E4M3FNType>(op.getScale().getType().getElementType())))
    return op.emitOpError(
        "can shrink only f4E2M1FN codes whose one factor is an f8E4M3FN scale");
  return success();
}

static LogicalResult verifyFolded(DecodeOp op) {
  TypedValue<SharedType> scale = op.getScale();
  if (!isa<Float4E2M1FNType>(op.getCodeType()) || op.getTransposed() ||
      op.getShrink() != 0 || op.getZero() || op.getOffset() || op.getOuter() ||
      (scale && !isa<Float8E8M0FNUType>(scale.getType().getElementType())))
    return op.emitOpError("makes f8E5M2 only from f4E2M1FN, not transposed and "
                          "with at most an f8E8M0FNU scale");
  return success();
}

static LogicalResult verifyBytes(DecodeOp op) {
  if (op.isFolded())
    return verifyFolded(op);
  if (!op.getCodeType().isInteger(4) || op.getTransposed() || op.getOuter())
    return op.emitOpError("makes bytes only from 4-bit integers, not "
                          "transposed and with no outer scale");
  if (op.getType().getElementType().isInteger()
          ? op.getShrink() != 0
          : op.getShrink() != DecodeOp::e4m3Shrink || op.getScale() ||
                op.getOffset())
    return op.emitOpError("makes i8 with no shrink, and f8E4M3FN with a shrink "
                          "of 9 and only a zero");
  return success();
}

static LogicalResult verifyTable(Operation *op, SharedType table) {
  if (table.getRows() != qgemm::FragmentOrder::tableRows ||
      table.getColumns() != 32 || table.getSwizzle() != 0 ||
      !table.getElementType().isSignlessInteger(32))
    return op->emitOpError()
           << "needs a table of 256 x 32 i32, but has " << table;
  return success();
}

LogicalResult TabulateOp::verify() {
  if (!isa<Float4E2M1FNType, NF4Type>(getCodeType()))
    return emitOpError() << "has no table for " << getCodeType();
  return verifyTable(*this, getTable().getType());
}

LogicalResult DecodeOp::verify() {
  SharedType tile = getCodes().getType();
  Type type = getCodeType();
  bool isInteger =
      type.isInteger() && !type.isSignlessInteger() && findElementType(type);
  if (isInteger || isa<Float4E2M1FNType, Float8E4M3FNType, NF4Type>(type)
          ? !tile.getElementType().isSignlessInteger(64) ||
                tile.getSwizzle() != 0
          : type != getType().getElementType() || type != tile.getElementType())
    return emitOpError() << "cannot decode " << tile << " as " << type;

  if (getTable() ? !isa<Float4E2M1FNType, NF4Type>(type) || getShrink() != 0 ||
                       getOrder().unitBits != 16
                 : isa<NF4Type>(type))
    return emitOpError("has a table if it decodes NF4, and otherwise only to "
                       "widen f4E2M1FN to 16 bits with no shrink");
  if (getTable() && failed(verifyTable(*this, getTable().getType())))
    return failure();
  if (getWide() && !(isFolded() && getScale()))
    return emitOpError("can be wide only if it folds a scale into f8E5M2");
  if (failed(getOrder().unitBits == 8 ? verifyBytes(*this)
                                      : verifyShrink(*this)))
    return failure();

  auto [rows, depth] = getWeightShape();
  if (getTransposed())
    std::swap(rows, depth);
  if (rows < FragmentType::height ||
      getBegin() % getOrder().countSquareColumns() != 0 ||
      getBegin() + getType().getColumns() > depth)
    return emitOpError() << "cannot take " << getType()
                         << " at k = " << getBegin() << " from " << rows
                         << " x " << depth << " weights";
  return failure(failed(verifyFactor(*this, getZero(), isInteger)) ||
                 failed(verifyFactor(*this, getScale(), false)) ||
                 failed(verifyFactor(*this, getOffset(), false)) ||
                 failed(verifyFactor(*this, getOuter(), false)));
}

static LogicalResult verifyBroadcast(Operation *op, ValueRange operands,
                                     FragmentType result = {}) {
  if (!result)
    result = cast<FragmentType>(op->getResult(0).getType());
  for (Type type : operands.getTypes()) {
    auto other = cast<FragmentType>(type);
    if ((other.getColumns() != 1 &&
         other.getColumns() != result.getColumns()) ||
        other.getIsInteger() != result.getIsInteger())
      return op->emitOpError()
             << "cannot combine " << type << " with " << result;
  }
  return success();
}

static bool canMultiply(Type lhs, Type rhs) {
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  if (isFp8(lhs))
    return isFp8(rhs);
  return lhs == rhs &&
         (lhs.isF16() || lhs.isBF16() || lhs.isSignlessInteger(8));
}

template <typename Op>
static LogicalResult verifyFactorOfProduct(Op op, SharedType tile,
                                           Type element) {
  if (!canMultiply(element, tile.getElementType()) || tile.getSwizzle() == 0)
    return op.emitOpError()
           << "needs swizzled tiles of one kind, FP8, i8, f16 or bf16, but has "
           << tile;
  int step = 32 / tile.getElementBytes();
  if (op.getBegin() >= op.getEnd() || op.getEnd() > tile.getColumns() ||
      op.getBegin() % step != 0 || op.getEnd() % step != 0)
    return op.emitOpError() << "sums k from " << op.getBegin() << " to "
                            << op.getEnd() << ", but needs steps of " << step
                            << " within " << tile.getColumns();
  return success();
}

template <typename Op>
static LogicalResult verifyProduct(Op op, Type lhs, bool hasRow,
                                   FragmentType result) {
  auto tile = dyn_cast<SharedType>(lhs);
  auto decoded = dyn_cast<OperandType>(lhs);
  SharedType rhs = op.getRhs().getType();
  Type element = getTypeOfElements(lhs);
  if ((tile && failed(verifyFactorOfProduct(op, tile, element))) ||
      failed(verifyFactorOfProduct(op, rhs, element)))
    return failure();
  if (tile ? !hasRow
           : hasRow || decoded.getColumns() != op.getEnd() - op.getBegin())
    return op.emitOpError(
        "needs a tile and a row, or an operand of exactly its k");
  int64_t rows = tile ? tile.getRows() : FragmentType::height;
  if (rows < FragmentType::height || rhs.getRows() < result.getColumns())
    return op.emitOpError() << "cannot make " << result << " from " << rows
                            << " and " << rhs.getRows() << " rows";
  // Until two-level accumulation, scaled integer products add to FP32.
  if (result.getIsInteger() ? !element.isInteger()
                            : element.isInteger() && !isa<MmaOp>(op))
    return op.emitOpError() << "cannot sum " << element << " to " << result;
  return success();
}

template <typename Op>
static LogicalResult verifyProduct(Op op) {
  if (op.getAccumulator() && op.getAccumulator().getType() != op.getType())
    return op.emitOpError("must return the type of its accumulator");
  return verifyProduct(op, op.getLhs().getType(), bool(op.getRow()),
                       op.getType());
}

LogicalResult MmaSyncOp::verify() {
  size_t count = getNumResults();
  if (count == 0 || getLhs().size() != count ||
      (!getRows().empty() && getRows().size() != count) ||
      !llvm::all_equal(getLhs().getTypes()) ||
      !llvm::all_equal(getResultTypes()))
    return emitOpError("needs like operands for each of its like results");
  if (!getAccumulators().empty() &&
      !llvm::equal(getAccumulators().getTypes(), getResultTypes()))
    return emitOpError("must return the types of its accumulators");
  return verifyProduct(*this, getLhs().front().getType(), !getRows().empty(),
                       cast<FragmentType>(getType(0)));
}

LogicalResult MmaOp::verify() {
  if (getType().getIsInteger() && !getScales().empty())
    return emitOpError("cannot scale a sum of integers");
  return failure(failed(verifyProduct(*this)) ||
                 failed(verifyBroadcast(*this, getScales())));
}

LogicalResult MmaIssueOp::verify() {
  if (getOverwrite() && !getAccumulator())
    return emitOpError("has no accumulator to overwrite");
  return verifyProduct(*this);
}

LogicalResult PromoteOp::verify() {
  if (getPartial().getType().getReal() != getType())
    return emitOpError() << "cannot add " << getPartial().getType() << " to "
                         << getType();
  return verifyBroadcast(*this, getScales());
}

LogicalResult ZeroOp::verify() {
  ArrayRef<int32_t> widths = getWidths().value_or(ArrayRef<int32_t>());
  if (bool(getLive()) == widths.empty() || !llvm::is_sorted(widths) ||
      llvm::any_of(widths, [&](int32_t width) {
        return width < 0 || width % 8 != 0 || width >= getType().getColumns();
      }))
    return emitOpError("must have both or neither of a live count and rising "
                       "widths, which are multiples of 8 below its own");
  return success();
}

LogicalResult PadOp::verify() {
  FragmentType narrow = getValue().getType();
  if (narrow.getIsInteger() != getType().getIsInteger() ||
      narrow.getColumns() > getType().getColumns())
    return emitOpError() << "cannot make " << getType() << " from " << narrow;
  return success();
}

LogicalResult ScaleOp::verify() { return verifyBroadcast(*this, getScales()); }

LogicalResult AddOp::verify() { return verifyBroadcast(*this, getAddend()); }

LogicalResult AddProductOp::verify() {
  return verifyBroadcast(*this, {getLhs(), getRhs()});
}

LogicalResult ConvertOp::verify() {
  if (!getValue().getType().getIsInteger() ||
      (!getFactors().empty() && getFactors().size() != 2))
    return emitOpError("needs integers, and two factors or none");
  return verifyBroadcast(*this, getFactors(), getValue().getType());
}

//===----------------------------------------------------------------------===//
// Stores, rings and mailboxes
//===----------------------------------------------------------------------===//

LogicalResult StoreOp::verify() {
  GlobalType matrix = getDestination().getType();
  if (!isa<Float16Type, BFloat16Type, Float32Type>(matrix.getElementType()))
    return emitOpError() << "writes " << matrix.getElementType()
                         << ", but needs f16, bf16 or f32";
  return verifyOrder(*this, getOrder(), matrix);
}

LogicalResult DepositOp::verify() {
  SharedType tile = getTile().getType();
  int64_t tall = getTransposed() ? tile.getColumns() : tile.getRows();
  int64_t wide = getTransposed() ? tile.getRows() : tile.getColumns();
  if (!isa<Float16Type, BFloat16Type>(tile.getElementType()) ||
      tall < FragmentType::height || wide != getValue().getType().getColumns())
    return emitOpError()
           << "needs a 16-bit tile that holds the fragment, but has " << tile;
  return success();
}

int64_t WriteBackOp::getPartRows(SharedType tile) {
  int64_t rows = tile.getRows();
  // A part begins where the swizzle pattern does.
  while (rows > FragmentType::height && rows % 16 == 0)
    rows /= 2;
  return rows;
}

int64_t WriteBackOp::countParts(SharedType tile) {
  return tile.getRows() / getPartRows(tile) *
         (tile.getColumns() / tile.getSlabColumns());
}

LogicalResult WriteBackOp::verify() {
  GlobalType matrix = getDestination().getType();
  if (matrix.getElementType() != getTile().getType().getElementType() ||
      matrix.getAlignment() < 16)
    return emitOpError(
        "needs a destination of its tile's type, aligned to 16 bytes");
  return success();
}

static bool hasAlignedPieces(GlobalType matrix) {
  int64_t columns = matrix.getShape()[1];
  return columns >= 1 && columns * matrix.getElementBytes() % 16 == 0 &&
         matrix.getAlignment() >= 16;
}

LogicalResult ReorderOp::verify() {
  bool isMasked = getSource().getType().isStack();
  if (getOrder().getType().isStack() != bool(getGroups()) ||
      getDestination().getType().isStack() != isMasked ||
      (isMasked && !getGroups()))
    return emitOpError("needs groups if, and only if, it has stacks");
  GlobalType source = getPlane(getSource().getType());
  GlobalType destination = getPlane(getDestination().getType());
  if (source.getElementType() != destination.getElementType() ||
      source.getShape()[0] != destination.getShape()[0] ||
      source.getShape()[1] < 1 || !hasAlignedPieces(destination))
    return emitOpError(
        "needs a destination like its source, in aligned pieces of 16 bytes");
  return verifyOrder(*this, getOrder(), source);
}

LogicalResult ReadOrderOp::verify() {
  return verifyOrder(*this, getOrder(), getOrder().getType());
}

LogicalResult PickOp::verify() {
  GlobalType destination = getDestination().getType();
  auto tile = dyn_cast<SharedType>(getSource().getType());
  Type element = tile
                     ? tile.getElementType()
                     : cast<GlobalType>(getSource().getType()).getElementType();
  int64_t count = getEntries().getType().getNumElements();
  if (element != destination.getElementType() ||
      count * destination.getElementBytes() != 16 ||
      !hasAlignedPieces(destination))
    return emitOpError(
        "must write an aligned piece of 16 bytes, of its source's type");
  if (tile && tile.getRows() != 1)
    return emitOpError("needs a tile of one row");
  return success();
}

LogicalResult StagedStoreOp::verify() {
  GlobalType matrix = getDestination().getType();
  SharedType buffer = getBuffer().getType();
  if (matrix.getElementType() != buffer.getElementType() ||
      matrix.getElementBytes() != 2 || matrix.getAlignment() < 16)
    return emitOpError("needs one 16-bit type in its buffer and in a "
                       "destination aligned to 16 bytes");
  int64_t height = getTransposed() ? buffer.getColumns() : buffer.getRows();
  if (height != FragmentType::warpHeight ||
      buffer.getSlabColumns() != buffer.getColumns() || getFirst() % 8 != 0 ||
      getWidth() % 8 != 0 ||
      getFirst() + getWidth() > getValue().getType().getColumns())
    return emitOpError() << "needs one slab for 16 rows and whole groups of 8 "
                            "of the fragment's columns, but has "
                         << buffer;
  return success();
}

static LogicalResult verifyLoads(Operation *op, Block &loads) {
  if (loads.empty() || !llvm::all_of(loads, llvm::IsaPred<CopyOp, GatherOp>))
    return op->emitOpError("must hold copies and gathers, and nothing else");
  return success();
}

LogicalResult RingFillOp::verify() { return verifyLoads(*this, *getBody()); }

LogicalResult StartLoadsOp::verify() {
  for (CopyOp copy : getOps<CopyOp>())
    if (copy.getMulticast() || copy.getStream())
      return copy.emitOpError("needs TMA to multicast or to stream");
  return verifyLoads(*this, *getBody());
}

static LogicalResult verifyMail(Operation *op, FragmentType fragment,
                                SharedType buffer) {
  auto needed = SharedType::get(
      op->getContext(), {FragmentType::warpHeight, fragment.getColumns()},
      fragment.getElementType(), 0);
  if (buffer != needed)
    return op->emitOpError() << "has " << buffer << ", but needs " << needed;
  return success();
}

LogicalResult SendOp::verify() {
  return verifyMail(*this, getValue().getType(), getBuffer().getType());
}

LogicalResult ReceiveOp::verify() {
  return verifyMail(*this, getType(), getBuffer().getType());
}
