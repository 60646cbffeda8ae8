//===- Functions.cpp - Exponentials, logarithms and the like --------------===//

#include "Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>
#include <numbers>

using namespace mlir;
using namespace qgemm;
using qthread::Function;

namespace {

/// Each method emits its function of one FP32 value.
struct Functions {
  Value real(float value) const { return emit.getReal(value); }
  Value times(Value left, Value right) const {
    return arith::MulFOp::create(emit, left, right);
  }
  Value times(Value left, float right) const {
    return times(left, real(right));
  }
  Value plus(Value left, float right) const {
    return arith::AddFOp::create(emit, left, real(right));
  }
  Value abs(Value x) const { return math::AbsFOp::create(emit, x); }
  Value apply(Function function, Value x) const {
    return qthread::ApproximateOp::create(emit, function, x);
  }
  /// The coefficients begin with the constant.
  Value evaluate(ArrayRef<float> coefficients, Value x) const {
    Value sum = real(coefficients.back());
    for (float coefficient : llvm::reverse(coefficients.drop_back()))
      sum = math::FmaOp::create(emit, sum, x, real(coefficient));
    return sum;
  }
  /// A series keeps the relative error small where the other form cancels.
  Value chooseNearZero(Value x, Value series, Value other) const {
    Value isSmall = arith::CmpFOp::create(emit, arith::CmpFPredicate::OLT,
                                          abs(x), real(0.25));
    return arith::SelectOp::create(emit, isSmall, series, other);
  }

  Value exp(Value x, float factor = 1) const {
    return apply(Function::Exp2,
                 times(x, factor * std::numbers::log2e_v<float>));
  }
  Value expm1(Value x) const {
    Value series = times(
        x, evaluate({1, 1 / 2.F, 1 / 6.F, 1 / 24.F, 1 / 120.F, 1 / 720.F}, x));
    return chooseNearZero(x, series, plus(exp(x), -1));
  }
  Value sigmoid(Value x) const {
    return apply(Function::Reciprocal, plus(exp(x, -1), 1));
  }
  Value tanh(Value x) const {
    Value less = expm1(times(abs(x), -2));
    return math::CopySignOp::create(
        emit, times(less, apply(Function::Reciprocal, plus(less, 2))), x);
  }
  /// `excess` is `x - 1`.
  Value log(Value x, Value excess) const {
    Value ratio =
        times(excess, apply(Function::Reciprocal, evaluate({1, 0.5}, excess)));
    Value series = times(ratio, evaluate({1, 1 / 12.F, 1 / 80.F, 1 / 448.F},
                                         times(ratio, ratio)));
    return chooseNearZero(
        excess, series,
        times(apply(Function::Log2, x), std::numbers::ln2_v<float>));
  }
  /// The normal distribution's mass above `x`, which is not negative. Its
  /// logarithm is so smooth that one polynomial serves everywhere.
  Value tail(Value x) const {
    return apply(Function::Exp2,
                 evaluate({-0.9999974966F, -1.151192546F, -0.4587045908F,
                           -0.05360383913F, 0.008264439180F, -8.477355586e-4F,
                           4.808257654e-5F, -9.995781056e-7F},
                          x));
  }
  Value gelu(Value x) const {
    // An infinity times its mass of zero would be NaN.
    Value size = arith::MinimumFOp::create(
        emit, abs(x), real(std::numeric_limits<float>::max()));
    Value mass = tail(size);
    Value relu = arith::MaxNumFOp::create(emit, x, real(0));
    return math::FmaOp::create(emit, arith::NegFOp::create(emit, size), mass,
                               relu);
  }
  Value erf(Value x) const {
    constexpr float slope = 2 * std::numbers::inv_sqrtpi_v<float>;
    Value series = times(
        x, evaluate({slope, -slope / 3, slope / 10, -slope / 42}, times(x, x)));
    Value size =
        evaluate({1, -2}, tail(times(abs(x), std::numbers::sqrt2_v<float>)));
    return chooseNearZero(x, series, math::CopySignOp::create(emit, size, x));
  }

  Emitter &emit;
};

} // namespace

Value qgemm::emitFunction(Emitter &emit, Operation *op, Value value) {
  Functions f{emit};
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](math::SqrtOp) { return f.apply(Function::Sqrt, value); })
      .Case([&](math::RsqrtOp) { return f.apply(Function::Rsqrt, value); })
      .Case([&](math::Exp2Op) { return f.apply(Function::Exp2, value); })
      .Case([&](math::ExpOp) { return f.exp(value); })
      .Case([&](math::ExpM1Op) { return f.expm1(value); })
      .Case([&](math::LogOp) { return f.log(value, f.plus(value, -1)); })
      .Case([&](math::Log1pOp) { return f.log(f.plus(value, 1), value); })
      .Case([&](math::Log2Op) {
        return f.times(f.log(value, f.plus(value, -1)),
                       std::numbers::log2e_v<float>);
      })
      .Case([&](math::TanhOp) { return f.tanh(value); })
      .Case([&](math::ErfOp) { return f.erf(value); })
      .Case([&](SigmoidOp) { return f.sigmoid(value); })
      .Case([&](SiluOp) { return f.times(value, f.sigmoid(value)); })
      .Case([&](GeluOp) { return f.gelu(value); })
      .Default(nullptr);
}
