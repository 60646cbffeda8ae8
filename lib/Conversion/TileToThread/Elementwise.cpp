//===- Elementwise.cpp - Arithmetic on each value alone -------------------===//

#include "Encode.h"
#include "Numbers.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static Value mapEach(Emitter &emit, Value registers,
                     function_ref<Value(Value)> function) {
  return emit.pack(llvm::map_to_vector(emit.unpack(registers), function));
}

static Value lowerSilu(Emitter &emit, SiluOp /*op*/, SiluOp::Adaptor in) {
  using qthread::ApproximateOp;
  return mapEach(emit, in.getValue(), [&](Value value) -> Value {
    Value power = arith::MulFOp::create(
        emit, value, emit.getReal(-std::numbers::log2e_v<float>));
    Value exponential =
        ApproximateOp::create(emit, qthread::Function::Exp2, power);
    Value divisor = arith::AddFOp::create(emit, exponential, emit.getReal(1));
    return arith::MulFOp::create(
        emit, value,
        ApproximateOp::create(emit, qthread::Function::Reciprocal, divisor));
  });
}

static Value lowerMultiply(Emitter &emit, MultiplyOp /*op*/,
                           MultiplyOp::Adaptor in) {
  if (!in.getFactor().getType().isF32())
    return arith::MulFOp::create(emit, in.getValue(), in.getFactor());
  return mapEach(emit, in.getValue(), [&](Value value) {
    return arith::MulFOp::create(emit, value, in.getFactor());
  });
}

static Value lowerRound(Emitter &emit, RoundOp op, RoundOp::Adaptor in) {
  Type narrow = op.getNarrow();
  if (op.getType().isF32())
    return widenToF32(emit, encodeE4M3(emit, in.getValue()), narrow);
  if (narrow.isInteger())
    return mapEach(emit, in.getValue(), [&](Value value) {
      return arith::SIToFPOp::create(emit, emit.getF32Type(),
                                     encodeInt8(emit, value, op.getTiesAway()));
    });
  return emit.pack(widenWords(
      emit, encodeWords(emit, emit.unpack(in.getValue()), narrow), narrow));
}

// Given the correctly rounded inverse, one correction gives the correctly
// rounded quotient.
static Value lowerDivide(Emitter &emit, RunDivideOp op,
                         RunDivideOp::Adaptor in) {
  Value divisor = in.getDivisor();
  if (!op.getFinite())
    return mapEach(emit, in.getValue(), [&](Value value) {
      return arith::DivFOp::create(emit, value, divisor);
    });
  Value inverse = arith::DivFOp::create(emit, emit.getReal(1), divisor);
  return mapEach(emit, in.getValue(), [&](Value value) {
    Value guess = arith::MulFOp::create(emit, value, inverse);
    Value excess = math::FmaOp::create(emit, guess, divisor,
                                       arith::NegFOp::create(emit, value));
    return math::FmaOp::create(emit, arith::NegFOp::create(emit, excess),
                               inverse, guess);
  });
}

void qgemm::addElementwiseLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerSilu, lowerMultiply, lowerRound, lowerDivide);
}
