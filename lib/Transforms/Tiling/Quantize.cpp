//===- Quantize.cpp - A quantiser on runs ---------------------------------===//

#include "Quantize.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

namespace {

class RunQuantizer {
public:
  RunQuantizer(KernelBuilder &builder, const Quantization &how)
      : builder(builder), how(how) {
    if (how.hasGivenScale)
      given = builder.fetch(Operand::GivenScale, 0, 0);
  }

  /// Scales `runs`, which have one scale among `sharers`, and writes and
  /// returns that.
  Value scaleBlock(MutableArrayRef<RowVector> runs, Sharers sharers);
  /// With a `scale`, the runs have been divided by it.
  void putSums(ArrayRef<RowVector> runs, Sharers sharers,
               Value scale = nullptr);

private:
  Value reduce(ArrayRef<RowVector> runs, Sharers sharers, bool sum);
  Value roundUpToPowerOfTwo(Value scale);
  /// The scale of a block, and what to multiply by; null to divide by the
  /// scale.
  std::pair<Value, Value> findScale(Value amax);
  std::pair<Value, Value> findScaleUnderGlobal(Value amax);
  void putScale(Value scale, const RowVector &run, const Blocking &block);

  Value times(Value left, Value right) {
    return arith::MulFOp::create(builder, left, right);
  }
  Value over(Value left, Value right) {
    return arith::DivFOp::create(builder, left, right);
  }
  Value invert(Value value) { return over(builder.getReal(1), value); }

  KernelBuilder &builder;
  const Quantization &how;
  Value given;
};

} // namespace

Value RunQuantizer::reduce(ArrayRef<RowVector> runs, Sharers sharers,
                           bool sum) {
  auto values = llvm::map_to_vector(
      runs, [](const RowVector &run) { return run.values; });
  return RunReduceOp::create(builder, values, sharers.threads, sum,
                             /*max=*/false, sharers.scratch);
}

Value RunQuantizer::roundUpToPowerOfTwo(Value scale) {
  constexpr int32_t fraction = (1 << 23) - 1;
  Integer bits(builder,
               arith::BitcastOp::create(builder, builder.getI32Type(), scale));
  Value power = arith::BitcastOp::create(builder, builder.getF32Type(),
                                         (bits + fraction) & ~fraction);
  // A NaN's bits have wrapped around.
  return arith::MaximumFOp::create(builder, power, scale);
}

std::pair<Value, Value> RunQuantizer::findScaleUnderGlobal(Value amax) {
  Value wanted =
      times(given, times(amax, builder.getReal(1 / how.getLargestCode())));
  Value scale = qtile::RoundOp::create(builder, wanted,
                                       builder.getType<Float8E4M3FNType>());
  Value zero = builder.getReal(0);
  Value isZero =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, scale, zero);
  // The store rounds it again, and keeps a NaN.
  return {wanted, arith::SelectOp::create(builder, isZero, zero,
                                          invert(times(scale, invert(given))))};
}

std::pair<Value, Value> RunQuantizer::findScale(Value amax) {
  if (how.hasGlobalScale())
    return findScaleUnderGlobal(amax);
  Value scale = given;
  if (!given) {
    amax = arith::MaximumFOp::create(builder, amax, builder.getReal(how.floor));
    scale = over(amax, builder.getReal(how.getLargestCode()));
  }
  if (how.powerOfTwo)
    scale = roundUpToPowerOfTwo(scale);
  switch (how.recipe) {
  case Recipe::InverseScale:
    return {scale, invert(scale)};
  case Recipe::InverseAmax: {
    Value inverse = invert(amax);
    return {scale, times(inverse, builder.getReal(how.getLargestCode()))};
  }
  case Recipe::Ratio:
    return {scale, over(builder.getReal(how.getLargestCode()), amax)};
  case Recipe::Divide:
    return {scale, how.powerOfTwo ? invert(scale) : nullptr};
  }
  llvm_unreachable("unknown recipe");
}

void RunQuantizer::putScale(Value scale, const RowVector &run,
                            const Blocking &block) {
  int64_t width = block.columns.isWhole() ? maxExtent : block.columns.size;
  int64_t height = how.layout == ScaleLayout::Plain ? block.rows.size : 1;
  Integer isFirst = run.isLive & (run.column % width).equals(0);
  isFirst = isFirst & (run.row % height).equals(0);
  emitIf(builder, isFirst & (run.column < builder.group.rows.columns), [&] {
    Integer row = run.row / height;
    Integer column = run.column / width;
    if (how.layout == ScaleLayout::Packed) {
      Integer word = row * 4;
      row = column / 4;
      column = word + column % 4;
    } else if (how.layout == ScaleLayout::Swizzled) {
      Integer offset = column % 4;
      offset = offset + row % 128 / 32 * 4;
      offset = offset + row % 32 * 16;
      column = offset + column / 4 * 512;
      row = row / 128;
    } else if (block.columnMajor) {
      std::swap(row, column);
    }
    PutOp::create(builder, scale, builder.getMatrix(Operand::OutScale), row,
                  column);
  });
}

Value RunQuantizer::scaleBlock(MutableArrayRef<RowVector> runs,
                               Sharers sharers) {
  Value amax = how.scale ? reduce(runs, sharers, /*sum=*/false) : nullptr;
  auto [scale, factor] = findScale(amax);
  // Zero times the largest magnitude is NaN if the row is not finite.
  Value stored = how.isStatic() && amax
                     ? arith::AddFOp::create(builder, scale,
                                             times(amax, builder.getReal(0)))
                     : scale;
  for (RowVector &run : runs) {
    if (how.scale &&
        (&run == runs.begin() || how.scale->blocking.rows.size > 1))
      putScale(stored, run, how.scale->blocking);
    run.values =
        factor ? MultiplyOp::create(builder, run.values, factor).getResult()
               : Value(RunDivideOp::create(builder, run.values, scale,
                                           /*finite=*/!how.hasGivenScale));
  }
  return stored;
}

void RunQuantizer::putSums(ArrayRef<RowVector> runs, Sharers sharers,
                           Value scale) {
  SmallVector<RowVector> terms(runs);
  if (scale)
    for (RowVector &term : terms)
      term.values = qtile::RoundOp::create(
          builder, term.values, getType(builder.getContext(), how.codes),
          how.tiesAway);
  Value sum = reduce(terms, sharers, /*sum=*/true);
  if (scale)
    sum = times(sum, scale);
  const RowVector &first = runs.front();
  emitIf(builder, first.isLive & first.column.equals(0), [&] {
    PutOp::create(builder, sum, builder.getMatrix(Operand::OutSums), first.row,
                  first.column);
  });
}

void qgemm::quantize(KernelBuilder &builder, const Quantization &how,
                     MutableArrayRef<RowVector> runs, Sharers sharers) {
  RunQuantizer quantizer(builder, how);
  if (how.sums && !how.sumsCodes)
    quantizer.putSums(runs, sharers);
  Blocking block = how.scale.value_or(Scale()).blocking;
  if (block.columns.isWhole() || block.rows.size > 1) {
    Value scale = quantizer.scaleBlock(runs, sharers);
    if (how.sumsCodes)
      quantizer.putSums(runs, sharers, scale);
    return;
  }
  for (RowVector &run : runs)
    quantizer.scaleBlock(
        run, {static_cast<int>(block.columns.size / RunType::length), nullptr});
}
