//===- ScalarRules.cpp - What each scalar op makes of intervals -----------===//

#include "ScalarRules.h"

#include "QGemm/QGemm.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace qgemm;

namespace {

struct Bounds {
  bool isFinite() const { return std::isfinite(low) && std::isfinite(high); }
  bool holds(float value) const { return low <= value && value <= high; }

  float low;
  float high;
};

} // namespace

static constexpr Bounds anything{NAN, NAN};

static Bounds enclose(std::initializer_list<float> values) {
  if (llvm::any_of(values, [](float value) { return std::isnan(value); }))
    return anything;
  auto [low, high] = std::minmax(values);
  return {low, high};
}

template <typename Rule, typename... Operands>
static Intervals applyToEach(size_t size, Rule rule,
                             const Operands &...operands) {
  Intervals result(size);
  for (size_t index = 0; index < size; ++index) {
    Bounds range = rule(Bounds{operands.low[index], operands.high[index]}...);
    result.low[index] = range.low;
    result.high[index] = range.high;
  }
  return result;
}

/// The rule for a `function` whose extremes lie at the corners.
template <typename Function>
static auto atCorners(Function function) {
  return [=](Bounds a, Bounds b) {
    if (!a.isFinite() || !b.isFinite())
      return anything;
    return enclose({function(a.low, b.low), function(a.low, b.high),
                    function(a.high, b.low), function(a.high, b.high)});
  };
}

static Bounds boundFma(Bounds a, Bounds b, Bounds c) {
  auto add = [&](float addend) {
    return atCorners([=](float x, float y) { return std::fma(x, y, addend); })(
        a, b);
  };
  return enclose({add(c.low).low, add(c.high).high});
}

static Bounds boundMagnitude(Bounds a) {
  return enclose(
      {std::abs(a.low), std::abs(a.high), a.holds(0) ? 0 : std::abs(a.low)});
}

static Bounds boundCopySign(Bounds a, Bounds sign) {
  Bounds size = boundMagnitude(a);
  return enclose({sign.low > 0 ? size.low : -size.high,
                  sign.high < 0 ? -size.low : size.high});
}

static Bounds compare(arith::CmpFPredicate predicate, Bounds a, Bounds b) {
  if (std::isnan(a.low) || std::isnan(b.low))
    return {0, 1};
  Bounds result{1, 0};
  auto add = [&](bool isPossible, float left) {
    auto holds = static_cast<float>(
        arith::applyCmpPredicate(predicate, APFloat(left), APFloat(0.0F)));
    if (isPossible)
      result = {std::min(result.low, holds), std::max(result.high, holds)};
  };
  add(a.low < b.high, -1);
  add(a.low <= b.high && b.low <= a.high, 0);
  add(a.high > b.low, 1);
  return result;
}

static Bounds choose(Bounds condition, Bounds yes, Bounds no) {
  if (condition.low == condition.high)
    return condition.low != 0 ? yes : no;
  return enclose({yes.low, yes.high, no.low, no.high});
}

namespace {

/// A function that only rises or falls, on either side of any turning point.
struct Approximation {
  Bounds operator()(Bounds x) const {
    if (!x.isFinite())
      return anything;
    double first = function(x.low);
    double last = x.low == x.high ? first : function(x.high);
    if (std::isnan(first) || std::isnan(last))
      return anything;
    double least =
        x.holds(turningPoint) ? function(turningPoint) : std::min(first, last);
    double greatest = std::max(first, last);
    // An exponential magnifies the two roundoffs of its argument.
    double error =
        relative +
        growth * std::clamp<double>(std::max(-x.low, isTwoSided ? x.high : 0),
                                    0, 128);
    if (x.low < flushedBelow)
      std::tie(least, greatest) = std::minmax({least, greatest, 0.0});
    auto widen = [&](double value, double sign) {
      return static_cast<float>(
          value * (1 + sign * std::copysign(error, value)) + sign * absolute);
    };
    return {widen(least, -1), widen(greatest, 1)};
  }

  double (*function)(double);
  double relative = 0x1p-16;
  double growth = 0;
  bool isTwoSided = false;
  /// Below this, an exponential is not a normal float.
  float flushedBelow = -INFINITY;
  double absolute = 0;
  float turningPoint = NAN;
};

} // namespace

static double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// Eight roundoffs cover the exponential, the sum, the reciprocal and the
// product.
static constexpr Approximation silu{
    .function = [](double x) { return x * sigmoid(x); },
    .relative = 0x1p-21,
    .growth = 0x1p-23,
    .flushedBelow = -87,
    .turningPoint = -1.2784645F};

static Approximation findApproximation(Operation *op) {
  return llvm::TypeSwitch<Operation *, Approximation>(op)
      .Case([](math::SqrtOp) { return Approximation{std::sqrt, 0x1p-21}; })
      .Case([](math::RsqrtOp) {
        return Approximation{[](double x) { return 1 / std::sqrt(x); },
                             0x1p-21};
      })
      .Case([](math::ExpOp) {
        return Approximation{std::exp, 0x1p-21, 0x1p-22, true, -87};
      })
      .Case([](math::Exp2Op) {
        return Approximation{std::exp2, 0x1p-21, 0, true, -126};
      })
      .Case([](math::ExpM1Op) {
        return Approximation{std::expm1, 0x1p-16, 0x1p-22, true};
      })
      .Case([](math::LogOp) { return Approximation{std::log}; })
      .Case([](math::Log2Op) { return Approximation{std::log2}; })
      .Case([](math::Log1pOp) { return Approximation{std::log1p}; })
      .Case([](math::TanhOp) { return Approximation{std::tanh}; })
      .Case([](math::ErfOp) { return Approximation{std::erf}; })
      .Case([](SigmoidOp) {
        return Approximation{sigmoid, 0x1p-21, 0x1p-23, false, -87};
      })
      .Case([](SiluOp) { return silu; })
      .Case([](GeluOp) {
        auto gelu = [](double x) {
          double mass = std::erfc(-x / std::numbers::sqrt2) / 2;
          return mass == 0 ? -0.0 : x * mass;
        };
        return Approximation{
            .function = gelu, .absolute = 0x1p-27, .turningPoint = -0.7517915F};
      });
}

Intervals qgemm::applySilu(const Intervals &values) {
  return applyToEach(values.size(), silu, values);
}

Intervals qgemm::multiply(const Intervals &left, const Intervals &right) {
  return applyToEach(left.size(), atCorners(std::multiplies()), left, right);
}

static float getValue(arith::ConstantOp constant) {
  if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
    return real.getValue().convertToFloat();
  return cast<BoolAttr>(constant.getValue()).getValue() ? 1 : 0;
}

Intervals qgemm::applyScalarOp(Operation *op,
                               ArrayRef<const Intervals *> operands,
                               size_t size) {
  auto unary = [&](auto rule) { return applyToEach(size, rule, *operands[0]); };
  auto binary = [&](auto rule) {
    return applyToEach(size, rule, *operands[0], *operands[1]);
  };
  auto ternary = [&](auto rule) {
    return applyToEach(size, rule, *operands[0], *operands[1], *operands[2]);
  };
  auto extreme = [&](auto pick) {
    return binary([=](Bounds a, Bounds b) {
      return std::isnan(a.low) || std::isnan(b.low)
                 ? anything
                 : Bounds{pick(a.low, b.low), pick(a.high, b.high)};
    });
  };
  return llvm::TypeSwitch<Operation *, Intervals>(op)
      .Case([&](arith::ConstantOp constant) {
        return applyToEach(size, [value = getValue(constant)] {
          return Bounds{value, value};
        });
      })
      .Case([&](arith::AddFOp) { return binary(atCorners(std::plus())); })
      .Case([&](arith::SubFOp) { return binary(atCorners(std::minus())); })
      .Case([&](arith::MulFOp) { return multiply(*operands[0], *operands[1]); })
      .Case([&](arith::DivFOp) {
        return binary([](Bounds a, Bounds b) {
          return b.holds(0) ? anything : atCorners(std::divides())(a, b);
        });
      })
      .Case([&](arith::NegFOp) {
        return unary([](Bounds a) { return Bounds{-a.high, -a.low}; });
      })
      .Case<arith::MaximumFOp, arith::MaxNumFOp, arith::OrIOp>(
          [&](auto) { return extreme(std::ranges::max); })
      .Case<arith::MinimumFOp, arith::MinNumFOp, arith::AndIOp>(
          [&](auto) { return extreme(std::ranges::min); })
      .Case([&](arith::XOrIOp) {
        return binary(
            atCorners([](float a, float b) { return std::abs(a - b); }));
      })
      .Case([&](arith::CmpFOp test) {
        return binary([&](Bounds a, Bounds b) {
          return compare(test.getPredicate(), a, b);
        });
      })
      .Case([&](arith::SelectOp) {
        return ternary([](Bounds condition, Bounds yes, Bounds no) {
          return choose(condition, yes, no);
        });
      })
      .Case([&](math::AbsFOp) { return unary(boundMagnitude); })
      .Case([&](math::CopySignOp) { return binary(boundCopySign); })
      .Case([&](math::FmaOp) { return ternary(boundFma); })
      .Case([&](RoundOp round) {
        Intervals values = *operands[0];
        values.roundTo(round.getNarrow().isF16() ? ElementType::F16
                                                 : ElementType::BF16);
        return values;
      })
      .Default([&](Operation *) { return unary(findApproximation(op)); });
}
