//===- QGemmElementwise.cpp - Verifiers of epilogues and row ops ----------===//

#include "QGemm/QGemm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qgemm;

bool MapOp::allows(Operation *op) {
  return isa<arith::ConstantOp, arith::AddFOp, arith::SubFOp, arith::MulFOp,
             arith::DivFOp, arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::MaxNumFOp, arith::MinNumFOp, arith::CmpFOp, arith::SelectOp,
             arith::AndIOp, arith::OrIOp, arith::XOrIOp, math::AbsFOp,
             math::CopySignOp, math::FmaOp, math::SqrtOp, math::RsqrtOp,
             math::ExpOp, math::Exp2Op, math::ExpM1Op, math::LogOp,
             math::Log2Op, math::Log1pOp, math::TanhOp, math::ErfOp, SigmoidOp,
             SiluOp, GeluOp, RoundOp>(op);
}

LogicalResult qgemm::verifyScalarBody(Operation *op, Block &body) {
  if (body.getNumArguments() == 0 ||
      !llvm::all_of(body.getArgumentTypes(),
                    [](Type type) { return type.isF32(); }))
    return op->emitOpError("needs inputs, and an f32 argument for each");
  if (body.empty() || !isa<YieldOp>(body.back()))
    return op->emitOpError("must end in a qgemm.yield");
  for (Operation &nested : body.without_terminator()) {
    if (!MapOp::allows(&nested))
      return nested.emitOpError("cannot be fused: a map has no such op");
    if (Type type = nested.getResult(0).getType();
        !type.isF32() && !type.isSignlessInteger(1))
      return nested.emitOpError()
             << "makes " << type << ", but a map computes in f32";
  }
  return success();
}

std::optional<Broadcast> MapOp::getBroadcast(Value input) {
  return findBroadcast(cast<ShapedType>(input.getType()).getShape(),
                       getType().getShape());
}

/// They may also come from an earlier op.
static LogicalResult verifyAnyLiveRows(Operation *op, Value matrix,
                                       Value counts) {
  return counts ? verifyLiveRows(op, matrix, counts) : success();
}

LogicalResult MapOp::verify() {
  if (getType().getRank() > 3)
    return emitOpError() << "returns " << getType()
                         << ", which has more than three sides";
  if (getType().getRank() >= 2 &&
      (failed(verifyExtents(*this, getResult())) ||
       failed(verifyAnyLiveRows(*this, getResult(), getLiveRows()))))
    return failure();
  for (Value input : getInputs())
    if (!getBroadcast(input))
      return emitOpError() << "cannot repeat " << input.getType() << " over "
                           << getType();
  return success();
}

LogicalResult MapOp::verifyRegions() {
  if (getBody()->getNumArguments() != getInputs().size())
    return emitOpError("needs inputs, and an f32 argument for each");
  return verifyScalarBody(*this, *getBody());
}

LogicalResult qgemm::verifyHalves(Operation *op,
                                  TypedValue<RankedTensorType> input) {
  SmallVector<int64_t> shape(input.getType().getShape());
  if (shape.back() % 2 != 0)
    return op->emitOpError()
           << "needs two halves, but a row has " << shape.back() << " values";
  shape.back() /= 2;
  Type found = op->getResult(0).getType();
  if (Type needed = input.getType().clone(shape); found != needed)
    return op->emitOpError() << "returns " << found << ", but needs " << needed;
  return success();
}

LogicalResult SplitOp::verify() {
  return failure(failed(verifyExtents(*this, getInput())) ||
                 failed(verifyAnyLiveRows(*this, getInput(), getLiveRows())) ||
                 failed(verifyHalves(*this, getInput())));
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyExtents(*this, getInput())) ||
      failed(verifyAnyLiveRows(*this, getInput(), getLiveRows())))
    return failure();
  SmallVector<int64_t> shape(getInput().getType().getShape());
  int64_t blocks = getColumns(getResult());
  if (blocks < 1 || shape.back() % blocks != 0)
    return emitOpError() << "returns " << getType()
                         << ", whose columns must divide the input's "
                         << shape.back();
  shape.back() = blocks;
  if (Type needed = getType().clone(shape); getType() != needed)
    return emitOpError() << "returns " << getType() << ", but needs " << needed;
  return success();
}
