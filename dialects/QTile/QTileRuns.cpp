//===- QTileRuns.cpp - Verifiers of gates and quantisers ------------------===//

#include "QTile/QTile.h"

using namespace mlir;
using namespace qgemm::qtile;

static bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

static LogicalResult verifyFloats(Operation *op, GlobalType matrix,
                                  int64_t columns) {
  Type element = matrix.getElementType();
  if ((!isHalf(element) && !element.isF32()) || columns > matrix.getShape()[1])
    return op->emitOpError()
           << "needs floats of 16 or 32 bits in all its columns, but has "
           << matrix;
  return success();
}

LogicalResult FetchOp::verify() {
  GlobalType matrix = getSource().getType();
  if (getType().isF32())
    return verifyFloats(*this, matrix, 1);
  if (!matrix.getElementType().isSignlessInteger(32) &&
      !matrix.getElementType().isSignlessInteger(64))
    return emitOpError() << "needs i32 or i64, but has " << matrix;
  return success();
}

LogicalResult LoadOp::verify() {
  if (getType().getIsInteger())
    return emitOpError("must return FP32");
  return verifyFloats(*this, getSource().getType(),
                      int64_t{getFirst()} + getWidth());
}

LogicalResult RunLoadOp::verify() {
  return verifyFloats(*this, getSource().getType(),
                      int64_t{getFirst()} + getWidth());
}

LogicalResult MapOp::verifyRegions() {
  auto whole = dyn_cast<FragmentType>(getType());
  for (Type type : getInputs().getTypes()) {
    auto part = dyn_cast<FragmentType>(type);
    bool isRepeated =
        whole && part && !part.getIsInteger() && !part.isFull() &&
        (part.getColumns() == 1 || part.getColumns() == whole.getColumns());
    if (type != getType() && !type.isF32() && !isRepeated)
      return emitOpError() << "cannot combine " << type << " with "
                           << getType();
  }
  if (getBody()->getNumArguments() != getInputs().size())
    return emitOpError("needs an argument for each input");
  return verifyScalarBody(*this, *getBody());
}

LogicalResult RunReadOp::verify() {
  SharedType tile = getSource().getType();
  if (!isHalf(tile.getElementType()) ||
      tile.getSlabColumns() % RunType::length != 0)
    return emitOpError() << "needs whole runs of 16-bit values, but has "
                         << tile;
  return success();
}

LogicalResult RunReduceOp::verify() {
  constexpr uint32_t warp = 32;
  if (getSum() && getMax())
    return emitOpError("can take a sum or a max, but not both");
  if (getValues().empty())
    return emitOpError("needs a run");
  if (getSpan() <= warp ? !llvm::isPowerOf2_32(getSpan())
                        : getSpan() % warp != 0 || getSpan() > warp * warp)
    return emitOpError(
        "needs a span that is a power of two up to 32, or a whole block");
  if (getSpan() > warp &&
      (!getScratch() ||
       getScratch().getType() !=
           SharedType::get(getContext(), {1, getSpan() / warp}, getType(), 0)))
    return emitOpError("needs a scratch of one f32 for each warp");
  return success();
}

LogicalResult RunStoreOp::verify() {
  GlobalType matrix = getDestination().getType();
  Type codes = getCodeType();
  bool isInBytes = codes.isInteger() || isa<Float4E2M1FNType>(codes);
  if (matrix.getShape()[1] < 1 ||
      matrix.getElementType() !=
          (isInBytes ? IntegerType::get(getContext(), 8) : codes))
    return emitOpError() << "cannot write " << codes << " to " << matrix;
  if (getTiesAway() && !codes.isInteger())
    return emitOpError("has ties_away, which only integers have");
  return success();
}

LogicalResult PutOp::verify() {
  Type element = getDestination().getType().getElementType();
  bool isFloat = isHalf(element) ||
                 isa<Float32Type, Float8E4M3FNType, Float8E8M0FNUType>(element);
  if (getValue().getType().isF32() ? !isFloat : element != getValue().getType())
    return emitOpError() << "cannot write " << element;
  return success();
}

static LogicalResult verifyRowOfReals(Operation *op, SharedType tile) {
  if (tile.getRows() != 1 || tile.getSwizzle() != 0 ||
      !tile.getElementType().isF32())
    return op->emitOpError() << "needs one plain row of f32, but has " << tile;
  return success();
}

LogicalResult SetOp::verify() {
  return verifyRowOfReals(*this, getTile().getType());
}

LogicalResult GetOp::verify() {
  return verifyRowOfReals(*this, getTile().getType());
}

LogicalResult MultiplyOp::verify() {
  if (!getFactor().getType().isF32() && getFactor().getType() != getType())
    return emitOpError() << "cannot combine " << getFactor().getType()
                         << " with " << getType();
  return success();
}

LogicalResult RoundOp::verify() {
  if (getType().isF32() != isa<Float8E4M3FNType>(getNarrow()))
    return emitOpError() << "cannot round " << getType() << " to "
                         << getNarrow();
  return success();
}
