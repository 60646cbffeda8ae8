//===- Integer.cpp - Index arithmetic that reads as C++ -------------------===//

#include "qgemm/Transforms/Integer.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::arith;
using namespace qgemm;

Integer::Integer(ImplicitLocOpBuilder &builder, int64_t constant)
    : Integer(builder, ConstantIntOp::create(builder, constant, 32)) {}

Value Integer::materialize(Other other) const {
  if (other.value)
    return other.value;
  return ConstantIntOp::create(*builder, value.getType(), other.constant);
}

template <typename Op, typename... Arguments>
Integer Integer::emit(Arguments... arguments) const {
  return {*builder, builder->createOrFold<Op>(arguments...)};
}

Integer Integer::operator+(Other other) const {
  return emit<AddIOp>(value, materialize(other));
}
Integer Integer::operator-(Other other) const {
  return emit<SubIOp>(value, materialize(other));
}
Integer Integer::operator*(Other other) const {
  return emit<MulIOp>(value, materialize(other));
}
Integer Integer::operator/(Other other) const {
  return emit<DivUIOp>(value, materialize(other));
}
Integer Integer::operator%(Other other) const {
  return emit<RemUIOp>(value, materialize(other));
}
Integer Integer::operator&(Other other) const {
  return emit<AndIOp>(value, materialize(other));
}
Integer Integer::operator|(Other other) const {
  return emit<OrIOp>(value, materialize(other));
}
Integer Integer::operator^(Other other) const {
  return emit<XOrIOp>(value, materialize(other));
}
Integer Integer::min(Other other) const {
  return emit<MinSIOp>(value, materialize(other));
}
Integer Integer::max(Other other) const {
  return emit<MaxSIOp>(value, materialize(other));
}
Integer Integer::divideCeil(int64_t divisor) const {
  return (*this + (divisor - 1)) / divisor;
}

Integer Integer::operator<(Other other) const {
  return emit<CmpIOp>(CmpIPredicate::ult, value, materialize(other));
}
Integer Integer::operator>=(Other other) const {
  return emit<CmpIOp>(CmpIPredicate::uge, value, materialize(other));
}
Integer Integer::equals(Other other) const {
  return emit<CmpIOp>(CmpIPredicate::eq, value, materialize(other));
}
Integer Integer::differsFrom(Other other) const {
  return emit<CmpIOp>(CmpIPredicate::ne, value, materialize(other));
}
Integer Integer::select(Integer yes, Other no) const {
  return emit<SelectOp>(value, yes.value, yes.materialize(no));
}

Integer Integer::widen() const {
  unsigned width = value.getType().isInteger(1) ? 32 : 64;
  return emit<ExtUIOp>(builder->getIntegerType(width), value);
}
Integer Integer::widenSigned() const {
  return emit<ExtSIOp>(builder->getI64Type(), value);
}

void qgemm::emitIf(ImplicitLocOpBuilder &builder, Value condition,
                   function_ref<void()> body) {
  auto branch = scf::IfOp::create(builder, condition);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  body();
}
