//===- QGemmRouting.cpp - Verifiers of route, dispatch and combine --------===//

#include "QGemm/QGemm.h"

using namespace mlir;
using namespace qgemm;

static LogicalResult verifyTopK(Operation *op, int64_t topK) {
  if (topK >= 1 && topK <= maxTopK)
    return success();
  return op->emitOpError() << "needs a fixed top-k from 1 to " << maxTopK;
}

static int64_t countSlots(int64_t tokens, int64_t topK) {
  return ShapedType::isDynamic(tokens) ? tokens : tokens * topK;
}

/// `tensor` may be null.
static LogicalResult verifyShape(Operation *op, StringRef name, Value tensor,
                                 ArrayRef<int64_t> shape) {
  auto type = tensor ? cast<ShapedType>(tensor.getType()) : nullptr;
  if (!type || type.getShape() == shape)
    return success();
  return op->emitOpError() << "has " << type << " for " << name
                           << ", but needs " << type.clone(shape);
}

LogicalResult RouteOp::verify() {
  if (failed(verifyTopK(*this, getColumns(getIds()))) ||
      failed(verifyExtents(*this, getIds())) ||
      failed(verifyExpertCount(*this, getColumns(getCounts()))))
    return failure();
  if (int64_t ids = getExpertMap() ? getColumns(getExpertMap()) : 1;
      ids < 1 || ids > maxExtent)
    return emitOpError() << "needs an expert_map of a fixed length from 1 to "
                         << maxExtent;
  ArrayRef<int64_t> shape = getIds().getType().getShape();
  return failure(failed(verifyShape(*this, "places", getPlaces(), shape)) ||
                 failed(verifyShape(*this, "tokens", getTokens(), shape)));
}

FailureOr<int64_t> MatmulOp::verifyRows() {
  int64_t rows = getRows(getA());
  if (!getRowTokens())
    return rows;
  if (!getLiveRows() || countExperts(getA()))
    return emitOpError("can have row_tokens only with ragged rows");
  int64_t topK = getColumns(getRowTokens());
  if (failed(verifyTopK(*this, topK)) ||
      failed(verifyShape(*this, "row_tokens", getRowTokens(), {rows, topK})))
    return failure();
  return countSlots(rows, topK);
}

LogicalResult DispatchOp::verify() {
  if (failed(verifyTopK(*this, getColumns(getPlaces()))) ||
      failed(verifyExtents(*this, getInput())) ||
      failed(verifyLiveRows(*this, getResult(), getLiveRows())))
    return failure();
  int64_t tokens = getRows(getInput());
  int64_t slots = countSlots(tokens, getTopK());
  return failure(
      failed(verifyShape(*this, "places", getPlaces(), {tokens, getTopK()})) ||
      failed(
          verifyShape(*this, "weights", getWeights(), {tokens, getTopK()})) ||
      failed(verifyShape(*this, "its result", getResult(),
                         {slots, getColumns(getInput())})));
}

LogicalResult CombineOp::verify() {
  if (failed(verifyTopK(*this, getColumns(getPlaces()))) ||
      failed(verifyExtents(*this, getPlaces())) ||
      failed(verifyExtents(*this, getInput())))
    return failure();
  int64_t tokens = getRows(getPlaces());
  int64_t slots = countSlots(tokens, getTopK());
  int64_t columns = getColumns(getInput());
  return failure(
      failed(verifyShape(*this, "its input", getInput(), {slots, columns})) ||
      failed(
          verifyShape(*this, "weights", getWeights(), {tokens, getTopK()})) ||
      failed(verifyShape(*this, "its result", getResult(),
                         {getUnsummed() ? slots : tokens, columns})));
}
