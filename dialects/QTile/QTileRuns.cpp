//===- QTileRuns.cpp - Verifiers of gates and quantisers ------------------===//

#include "QTile/QTile.h"

using namespace mlir;
using namespace qgemm::qtile;

static bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

LogicalResult RunLoadOp::verify() {
  GlobalType matrix = getSource().getType();
  if (!isHalf(matrix.getElementType()) ||
      int64_t{getFirst()} + getWidth() > matrix.getShape()[1])
    return emitOpError() << "needs 16-bit values in all its columns, but has "
                         << matrix;
  return success();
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
  if (!isHalf(element) &&
      !isa<Float32Type, Float8E4M3FNType, Float8E8M0FNUType>(element))
    return emitOpError() << "cannot write " << element;
  return success();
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
