//===- Lowerings.h - Conversion patterns as plain functions -----*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_LOWERINGS_H
#define QGEMM_LIB_CONVERSION_LOWERINGS_H

#include "mlir/Transforms/DialectConversion.h"

namespace qgemm {

/// Collects lowerings that cannot fail. Each takes an `Emitter` placed at the
/// op, the op, and its converted operands, and returns what replaces the op's
/// results. An `Emitter` is a builder that also knows a `State`.
template <typename Emitter, typename State>
class Lowerings {
public:
  Lowerings(mlir::RewritePatternSet &patterns,
            const mlir::TypeConverter &converter, State &state)
      : patterns(patterns), converter(converter), state(state) {}

  template <typename... Functions>
  void add(Functions... functions) {
    (addOne(functions), ...);
  }

private:
  template <typename Result, typename Op>
  using Function = Result (*)(Emitter &, Op, typename Op::Adaptor);

  template <typename Result, typename Op>
  class Pattern : public mlir::OpConversionPattern<Op> {
  public:
    Pattern(const mlir::TypeConverter &converter, mlir::MLIRContext *context,
            State &state, Function<Result, Op> lower)
        : mlir::OpConversionPattern<Op>(converter, context), state(state),
          lower(lower) {}

    mlir::LogicalResult
    matchAndRewrite(Op op, typename Op::Adaptor operands,
                    mlir::ConversionPatternRewriter &rewriter) const override {
      Emitter emitter(op.getLoc(), rewriter, state);
      if constexpr (std::is_void_v<Result>) {
        lower(emitter, op, operands);
        rewriter.eraseOp(op);
      } else {
        rewriter.replaceOp(op, lower(emitter, op, operands));
      }
      return mlir::success();
    }

  private:
    State &state;
    Function<Result, Op> lower;
  };

  template <typename Result, typename Op>
  void addOne(Function<Result, Op> lower) {
    patterns.add<Pattern<Result, Op>>(converter, patterns.getContext(), state,
                                      lower);
  }

  mlir::RewritePatternSet &patterns;
  const mlir::TypeConverter &converter;
  State &state;
};

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_LOWERINGS_H
