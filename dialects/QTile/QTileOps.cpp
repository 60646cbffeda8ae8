//===- QTileOps.cpp - Verifiers of the qtile ops --------------------------===//

#include "QTile/QTile.h"

#include "qgemm/Layout/FragmentOrder.h"

#include "llvm/ADT/TypeSwitch.h"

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

#define GET_OP_CLASSES
#include "QTile/Ops.cpp.inc"

GlobalType qgemm::qtile::getLoadedMatrix(Operation *op) {
  return TypeSwitch<Operation *, GlobalType>(op)
      .Case<CopyOp, GatherOp>(
          [](auto load) { return load.getSource().getType(); })
      .Default(nullptr);
}

OpOperand &qgemm::qtile::getLoadedTile(Operation *op) {
  if (auto copy = dyn_cast<CopyOp>(op))
    return copy.getDestinationMutable();
  return cast<GatherOp>(op).getDestinationMutable();
}

bool qgemm::qtile::isTmaCopy(Operation *op) {
  auto copy = dyn_cast<CopyOp>(op);
  return copy && copy.usesTma();
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

static LogicalResult verifyOrder(Operation *op, TypedValue<GlobalType> order,
                                 GlobalType matrix) {
  if (order && (!order.getType().getElementType().isSignlessInteger(32) ||
                order.getType().getShape() !=
                    ArrayRef<int64_t>{1, matrix.getShape()[1]}))
    return op->emitOpError("needs an order of one i32 for each column");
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
  if (getSegment() >= tile.getRows() ||
      type.getRows() * type.getColumns() > tile.getColumns() * getStep())
    return emitOpError() << "reads outside " << tile;
  return verifyScaleTile(*this, tile);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

std::array<int64_t, 2> DecodeOp::getWeightShape() {
  SharedType tile = getCodes().getType();
  if (!isPacked())
    return {tile.getRows(), tile.getColumns()};
  int64_t squareWords = qgemm::FragmentOrder{getCodeBits()}.countSquareWords();
  return {tile.getRows() * qgemm::FragmentOrder::side,
          tile.getColumns() / squareWords * qgemm::FragmentOrder::side};
}

static LogicalResult verifyFactor(DecodeOp op, TypedValue<SharedType> factor,
                                  bool mayBeCodes) {
  if (!factor)
    return success();
  SharedType tile = factor.getType();
  auto [rows, columns] = op.getWeightShape();
  if (rows % tile.getColumns() != 0 ||
      columns % (tile.getRows() * qgemm::FragmentOrder::side) != 0)
    return op.emitOpError()
           << "cannot spread " << tile << " over " << rows << " x " << columns
           << " weights, in runs of 16 columns";
  if (mayBeCodes && tile.getElementType().isSignlessInteger(8) && isPlain(tile))
    return success();
  return verifyScaleTile(op, tile);
}

LogicalResult DecodeOp::verify() {
  SharedType tile = getCodes().getType();
  Type type = getCodeType();
  bool isInteger =
      (type.isInteger(4) || type.isInteger(8)) && !type.isSignlessInteger();
  if (isInteger || isa<Float4E2M1FNType, Float8E4M3FNType>(type)
          ? !tile.getElementType().isSignlessInteger(64) ||
                tile.getSwizzle() != 0
          : type != getType().getElementType() || type != tile.getElementType())
    return emitOpError() << "cannot decode " << tile << " as " << type;

  if (getShrink() != 0 &&
      (!isa<Float4E2M1FNType>(type) || getZero() || getOffset() || getOuter() ||
       !getScale() ||
       !isa<Float8E4M3FNType>(getScale().getType().getElementType())))
    return emitOpError(
        "can shrink only f4E2M1FN codes whose one factor is an f8E4M3FN scale");

  auto [rows, depth] = getWeightShape();
  if (getTransposed())
    std::swap(rows, depth);
  if (rows < FragmentType::height ||
      getBegin() % qgemm::FragmentOrder::side != 0 ||
      getBegin() + getType().getColumns() > depth)
    return emitOpError() << "cannot take " << getType()
                         << " at k = " << getBegin() << " from " << rows
                         << " x " << depth << " weights";
  return failure(failed(verifyFactor(*this, getZero(), isInteger)) ||
                 failed(verifyFactor(*this, getScale(), false)) ||
                 failed(verifyFactor(*this, getOffset(), false)) ||
                 failed(verifyFactor(*this, getOuter(), false)));
}

static LogicalResult verifyBroadcast(Operation *op, ValueRange operands) {
  auto result = cast<FragmentType>(op->getResult(0).getType());
  for (Type type : operands.getTypes()) {
    int64_t columns = cast<FragmentType>(type).getColumns();
    if (columns != 1 && columns != result.getColumns())
      return op->emitOpError()
             << "cannot combine " << type << " with " << result;
  }
  return success();
}

template <typename Op>
static LogicalResult verifyFactorOfProduct(Op op, SharedType tile,
                                           Type element) {
  if (!isa<Float8E4M3FNType, Float16Type, BFloat16Type>(element) ||
      tile.getElementType() != element || tile.getSwizzle() == 0)
    return op.emitOpError() << "needs swizzled tiles of one type, f8E4M3FN, "
                               "f16 or bf16, but has "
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
static LogicalResult verifyProduct(Op op) {
  auto tile = dyn_cast<SharedType>(op.getLhs().getType());
  auto decoded = dyn_cast<OperandType>(op.getLhs().getType());
  SharedType rhs = op.getRhs().getType();
  Type element = tile ? tile.getElementType() : decoded.getElementType();
  if ((tile && failed(verifyFactorOfProduct(op, tile, element))) ||
      failed(verifyFactorOfProduct(op, rhs, element)))
    return failure();
  if (tile ? !op.getRow()
           : op.getRow() || decoded.getColumns() != op.getEnd() - op.getBegin())
    return op.emitOpError(
        "needs a tile and a row, or an operand of exactly its k");
  int64_t rows = tile ? tile.getRows() : FragmentType::height;
  if (rows < FragmentType::height || rhs.getRows() != op.getType().getColumns())
    return op.emitOpError() << "cannot make " << op.getType() << " from "
                            << rows << " and " << rhs.getRows() << " rows";
  if (op.getAccumulator() && op.getAccumulator().getType() != op.getType())
    return op.emitOpError("must return the type of its accumulator");
  return success();
}

LogicalResult MmaOp::verify() {
  return failure(failed(verifyProduct(*this)) ||
                 failed(verifyBroadcast(*this, getScales())));
}

LogicalResult MmaIssueOp::verify() {
  if (getOverwrite() && !getAccumulator())
    return emitOpError("has no accumulator to overwrite");
  return verifyProduct(*this);
}

LogicalResult PromoteOp::verify() {
  return verifyBroadcast(*this, getScales());
}

LogicalResult ScaleOp::verify() { return verifyBroadcast(*this, getScales()); }

LogicalResult AddOp::verify() { return verifyBroadcast(*this, getAddend()); }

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

LogicalResult ReorderOp::verify() {
  GlobalType source = getSource().getType();
  GlobalType destination = getDestination().getType();
  int64_t columns = destination.getShape()[1];
  if (source.getElementType() != destination.getElementType() ||
      source.getShape()[0] != destination.getShape()[0] ||
      source.getShape()[1] < 1 || columns < 1 ||
      columns * destination.getElementBytes() % 16 != 0 ||
      destination.getAlignment() < 16)
    return emitOpError(
        "needs a destination like its source, in aligned pieces of 16 bytes");
  return verifyOrder(*this, getOrder(), source);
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

LogicalResult RingFillOp::verify() {
  if (getBody()->empty() || !llvm::all_of(*getBody(), [](Operation &op) {
        return isa<CopyOp, GatherOp>(op);
      }))
    return emitOpError("must hold copies and gathers, and nothing else");
  return success();
}

static LogicalResult verifyMail(Operation *op, FragmentType fragment,
                                SharedType buffer) {
  auto needed = SharedType::get(
      op->getContext(), {FragmentType::warpHeight, fragment.getColumns()},
      Float32Type::get(op->getContext()), 0);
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
