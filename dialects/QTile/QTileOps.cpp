//===- QTileOps.cpp - Verifiers of the qtile ops --------------------------===//

#include "QTile/QTile.h"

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
  if (!usesTma() && tile.getElementBytes() != 1)
    return emitOpError("needs TMA for elements wider than a byte");
  if (getMulticast() && (!usesTma() || tile.getRows() % 16 != 0))
    return emitOpError("can multicast only by TMA, in halves of a multiple of "
                       "8 rows");
  return success();
}

static LogicalResult verifyScaleTile(Operation *op, SharedType tile) {
  if (!tile.getElementType().isF32() || tile.getSwizzle() != 0)
    return op->emitOpError() << "needs a plain f32 tile, but has " << tile;
  return success();
}

LogicalResult GatherOp::verify() {
  Type element = getSource().getType().getElementType();
  if (!isa<Float16Type, BFloat16Type, Float32Type>(element))
    return emitOpError() << "reads " << element
                         << ", but needs f16, bf16 or f32";
  return verifyScaleTile(*this, getDestination().getType());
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
static LogicalResult verifyProduct(Op op) {
  SharedType lhs = op.getLhs().getType();
  SharedType rhs = op.getRhs().getType();
  for (SharedType tile : {lhs, rhs}) {
    if (!isa<Float8E4M3FNType>(tile.getElementType()) || tile.getSwizzle() == 0)
      return op.emitOpError() << "needs swizzled f8E4M3FN, but has " << tile;
    if (op.getBegin() >= op.getEnd() || op.getEnd() > tile.getColumns() ||
        op.getBegin() % 32 != 0 || op.getEnd() % 32 != 0)
      return op.emitOpError()
             << "sums k from " << op.getBegin() << " to " << op.getEnd()
             << ", but needs steps of 32 within " << tile.getColumns();
  }
  if (lhs.getRows() < FragmentType::height ||
      rhs.getRows() != op.getType().getColumns())
    return op.emitOpError()
           << "cannot make " << op.getType() << " from " << lhs.getRows()
           << " and " << rhs.getRows() << " rows";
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
