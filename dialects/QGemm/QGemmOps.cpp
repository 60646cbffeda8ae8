//===- QGemmOps.cpp - Verifiers of the qgemm ops --------------------------===//

#include "QGemm/QGemm.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qgemm;

#define GET_OP_CLASSES
#include "QGemm/Ops.cpp.inc"

Type qgemm::getDequantizedType(Type codes) {
  auto tensor = dyn_cast<RankedTensorType>(codes);
  return tensor ? tensor.clone(Float32Type::get(codes.getContext())) : codes;
}

static std::string formatExtent(int64_t extent) {
  return ShapedType::isDynamic(extent) ? "?" : std::to_string(extent);
}

static int64_t getExtent(Value tensor, unsigned axis) {
  return cast<ShapedType>(tensor.getType()).getDimSize(axis);
}

static LogicalResult verifyExtents(Operation *op, Value matrix) {
  int64_t rows = getExtent(matrix, 0);
  int64_t columns = getExtent(matrix, 1);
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

/// Checks that `values` holds one value for each `block` of the op's codes.
static LogicalResult verifyPerBlock(DequantizeOp op, StringRef name,
                                    Value values, BlockAttr block) {
  if (!values != !block)
    return op.emitOpError() << "needs " << name << " and its block together";
  if (!values)
    return success();

  Blocking blocking = block.getBlocking();
  for (auto [index, axis] :
       llvm::enumerate(std::array{blocking.rows, blocking.columns})) {
    int64_t extent = getExtent(op.getCodes(), index);
    int64_t needed = ShapedType::isDynamic(extent) && !axis.isWhole()
                         ? extent
                         : axis.countBlocks(extent);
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
    if (getExtent(index, 0) != getExtent(getCodes(), 1))
      return emitOpError() << "has a group_index of "
                           << formatExtent(getExtent(index, 0))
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

LogicalResult MatmulOp::verify() {
  if (failed(verifyExtents(*this, getA())) ||
      failed(verifyExtents(*this, getB())))
    return failure();

  int64_t m = getExtent(getA(), 0);
  int64_t n = getExtent(getB(), getTransposed() ? 1 : 0);
  int64_t k = getExtent(getB(), getTransposed() ? 0 : 1);
  if (getExtent(getA(), 1) != k)
    return emitOpError() << "has K = " << getExtent(getA(), 1)
                         << " in a, but K = " << formatExtent(k) << " in b";
  if (n < 1)
    return emitOpError() << "has N = " << formatExtent(n)
                         << ", but needs a fixed N of at least 1";
  if (getExtent(getResult(), 0) != m || getExtent(getResult(), 1) != n)
    return emitOpError() << "returns " << getType() << ", but the product is "
                         << formatExtent(m) << " x " << n;
  if (getRowSums() && getExtent(getRowSums(), 0) != m)
    return emitOpError() << "has " << formatExtent(getExtent(getRowSums(), 0))
                         << " row_sums, but M = " << formatExtent(m);
  if (getBias() && getExtent(getBias(), 0) != n)
    return emitOpError() << "has a bias of "
                         << formatExtent(getExtent(getBias(), 0))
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
