//===- Integer.h - Index arithmetic that reads as C++ -----------*- C++ -*-===//

#ifndef QGEMM_TRANSFORMS_INTEGER_H
#define QGEMM_TRANSFORMS_INTEGER_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace qgemm {

/// An integer value. Each operator emits one folded `arith` op at the builder's
/// insertion point. Division and comparison are unsigned; `min` and `max` are
/// signed.
class Integer {
public:
  Integer(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}
  /// An `i32` constant.
  Integer(mlir::ImplicitLocOpBuilder &builder, int64_t constant);

  operator mlir::Value() const { return value; }

  /// The right-hand side of an operator: a value, or a constant of the
  /// left-hand side's type.
  class Other {
  public:
    Other(mlir::Value value) : value(value) {}
    Other(const Integer &integer) : value(integer.value) {}
    Other(std::integral auto constant)
        : constant(static_cast<int64_t>(constant)) {}

  private:
    friend Integer;
    mlir::Value value;
    int64_t constant = 0;
  };

  Integer operator+(Other other) const;
  Integer operator-(Other other) const;
  Integer operator*(Other other) const;
  Integer operator/(Other other) const;
  Integer operator%(Other other) const;
  Integer operator&(Other other) const;
  Integer operator|(Other other) const;
  Integer operator^(Other other) const;
  Integer min(Other other) const;
  Integer max(Other other) const;
  Integer divideCeil(int64_t divisor) const;

  Integer operator<(Other other) const;
  Integer operator>=(Other other) const;
  Integer equals(Other other) const;
  Integer differsFrom(Other other) const;
  /// Of a condition: `yes` if it holds, else `no`.
  Integer select(Integer yes, Other no) const;

  /// Zero-extended to `i64`, or a condition to `i32`.
  Integer widen() const;
  /// Sign-extended to `i64`.
  Integer widenSigned() const;

  /// `other` as a value of this one's type.
  mlir::Value materialize(Other other) const;

private:
  template <typename Op, typename... Arguments>
  Integer emit(Arguments... arguments) const;

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

/// Emits `scf.if`, and calls `body` with the builder inside it.
void emitIf(mlir::ImplicitLocOpBuilder &builder, mlir::Value condition,
            llvm::function_ref<void()> body);

} // namespace qgemm

#endif // QGEMM_TRANSFORMS_INTEGER_H
