//===- Elementwise.cpp - Arithmetic on each value alone -------------------===//

#include "Encode.h"
#include "Functions.h"
#include "Numbers.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static Value mapEach(Emitter &emit, Value registers,
                     function_ref<Value(Value)> function) {
  return emit.pack(llvm::map_to_vector(emit.unpack(registers), function));
}

// In pairs. ptxas 13 would merge single conversions, and lift the result above
// the wait for the wgmma that it reads.
static Value roundToHalves(Emitter &emit, Value registers, Type half) {
  return emit.pack(
      widenWords(emit, encodeWords(emit, emit.unpack(registers), half), half));
}

/// What the scalar op `op` makes of `count` registers of each operand.
static Value emitOnRegisters(Emitter &emit, Operation *op, ValueRange operands,
                             int64_t count) {
  auto type = VectorType::get(count, op->getResult(0).getType());
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return arith::ConstantOp::create(
        emit, DenseElementsAttr::get(type, Attribute(constant.getValue())));
  if (auto round = dyn_cast<qgemm::RoundOp>(op))
    return roundToHalves(emit, operands[0], round.getNarrow());
  if (operands.size() == 1 && !isa<arith::NegFOp, math::AbsFOp>(op))
    return mapEach(emit, operands[0],
                   [&](Value value) { return emitFunction(emit, op, value); });
  // Flags for fast math are dropped, as they would let fusion change bits.
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return arith::CmpFOp::create(emit, compare.getPredicate(), operands[0],
                                 operands[1]);
  OperationState state(emit.getLoc(), op->getName(), operands, type);
  return static_cast<OpBuilder &>(emit).create(state)->getResult(0);
}

// Op by op, so that the values' chains of instructions hide each other's
// latency.
static Value lowerMap(Emitter &emit, qtile::MapOp op,
                      qtile::MapOp::Adaptor in) {
  auto whole = dyn_cast<FragmentType>(op.getType());
  int64_t count =
      whole ? getRegisterType(whole).getNumElements() : RunType::length;
  DenseMap<Value, Value> registers;
  for (auto [argument, input, lowered] : llvm::zip_equal(
           op.getBody()->getArguments(), op.getInputs(), in.getInputs())) {
    Value values = lowered;
    if (auto part = dyn_cast<FragmentType>(input.getType()))
      values = emit.expand(part, lowered, whole);
    else if (input.getType().isF32())
      values = emit.pack(SmallVector<Value>(count, lowered));
    registers[argument] = values;
  }
  auto lookUp = [&](Value value) { return registers.at(value); };
  for (Operation &scalar : op.getBody()->without_terminator()) {
    Value result = emitOnRegisters(
        emit, &scalar, llvm::map_to_vector(scalar.getOperands(), lookUp),
        count);
    registers[scalar.getResult(0)] = result;
  }
  return lookUp(op.getBody()->getTerminator()->getOperand(0));
}

static Value lowerMultiply(Emitter &emit, MultiplyOp /*op*/,
                           MultiplyOp::Adaptor in) {
  if (!in.getFactor().getType().isF32())
    return arith::MulFOp::create(emit, in.getValue(), in.getFactor());
  return mapEach(emit, in.getValue(), [&](Value value) {
    return arith::MulFOp::create(emit, value, in.getFactor());
  });
}

static Value lowerRound(Emitter &emit, qtile::RoundOp op,
                        qtile::RoundOp::Adaptor in) {
  Type narrow = op.getNarrow();
  if (op.getType().isF32())
    return widenToF32(emit, encodeE4M3(emit, in.getValue()), narrow);
  if (narrow.isInteger())
    return mapEach(emit, in.getValue(), [&](Value value) {
      return arith::SIToFPOp::create(emit, emit.getF32Type(),
                                     encodeInt8(emit, value, op.getTiesAway()));
    });
  return roundToHalves(emit, in.getValue(), narrow);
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
  lowerings.add(lowerMap, lowerMultiply, lowerRound, lowerDivide);
}
