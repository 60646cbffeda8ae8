//===- Quantize.cpp - A quantiser on runs ---------------------------------===//

#include "Quantize.h"

#include "qgemm/Schedule/Hardware.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

namespace {

class RunQuantizer {
public:
  RunQuantizer(KernelBuilder &builder, const Quantization &how)
      : builder(builder), how(how) {
    if (how.takesLargest)
      given = builder.largestScale;
    else if (how.hasGivenScale)
      given = builder.fetch(Operand::GivenScale, 0, 0);
  }

  /// Scales `runs`, which have one scale among `sharers`, and writes and
  /// returns that.
  Value scaleBlock(MutableArrayRef<RowVector> runs, Sharers sharers);
  /// The same for a row with a zero point, which it writes and adds.
  void scaleAndShift(MutableArrayRef<RowVector> runs, Sharers sharers);
  /// With a `scale`, the runs have been divided by it.
  void putSums(ArrayRef<RowVector> runs, Sharers sharers,
               Value scale = nullptr);

private:
  Value reduce(ArrayRef<RowVector> runs, Sharers sharers, bool sum);
  /// How far the runs reach past zero on the side of `sign`.
  Value findReach(ArrayRef<RowVector> runs, Sharers sharers, float sign);
  Value roundUpToPowerOfTwo(Value scale);
  /// The scale of a block, and what to multiply by; null to divide by the
  /// scale.
  std::pair<Value, Value> findScale(Value amax);
  std::pair<Value, Value> findScaleUnderGlobal(Value amax);
  void putScale(Value scale, const RowVector &run, const Blocking &block);
  /// Writes the value of a whole row, given its first run.
  void putForRow(Operand operand, Value value, const RowVector &first);
  void divide(RowVector &run, Value scale, Value factor);

  Value times(Value left, Value right) {
    return arith::MulFOp::create(builder, left, right);
  }
  Value plus(Value left, Value right) {
    return arith::AddFOp::create(builder, left, right);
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
    if (how.hasCeiling())
      amax = arith::MinimumFOp::create(builder, amax,
                                       builder.getReal(how.ceiling));
    scale = over(amax, builder.getReal(how.countSteps()));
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
    divide(run, scale, factor);
  }
  return stored;
}

void RunQuantizer::divide(RowVector &run, Value scale, Value factor) {
  bool isFinite = !how.hasGivenScale && !how.hasCeiling();
  run.values =
      factor ? MultiplyOp::create(builder, run.values, factor).getResult()
             : Value(RunDivideOp::create(builder, run.values, scale, isFinite));
}

void RunQuantizer::putForRow(Operand operand, Value value,
                             const RowVector &first) {
  emitIf(builder, first.isLive & first.column.equals(0), [&] {
    PutOp::create(builder, value, builder.getMatrix(operand), first.row,
                  first.column);
  });
}

Value RunQuantizer::findReach(ArrayRef<RowVector> runs, Sharers sharers,
                              float sign) {
  auto values = llvm::map_to_vector(runs, [&](const RowVector &run) -> Value {
    return MultiplyOp::create(builder, run.values, builder.getReal(sign));
  });
  Value most =
      RunReduceOp::create(builder, values, sharers.threads,
                          /*sum=*/false, /*max=*/true, sharers.scratch);
  return arith::MaximumFOp::create(builder, most, builder.getReal(0));
}

void RunQuantizer::scaleAndShift(MutableArrayRef<RowVector> runs,
                                 Sharers sharers) {
  Value below = given ? nullptr : findReach(runs, sharers, -1);
  Value range = given ? reduce(runs, sharers, /*sum=*/false)
                      : plus(below, findReach(runs, sharers, 1));
  auto [scale, factor] = findScale(range);
  putForRow(Operand::OutScale, plus(scale, times(range, builder.getReal(0))),
            runs.front());

  // Floats count in ones from here, so adding it rounds, and leaves an integer
  // in the low bits.
  constexpr float counter = 0x1.8p23;
  Value counted =
      given ? plus(builder.fetch(Operand::GivenScale, 0, 1),
                   builder.getReal(counter))
            : plus(over(below, scale), builder.getReal(counter + INT8_MIN));
  Integer bits(builder, arith::BitcastOp::create(builder, builder.getI32Type(),
                                                 counted));
  putForRow(Operand::OutZero, bits - std::bit_cast<int32_t>(counter),
            runs.front());

  Value zero = plus(counted, builder.getReal(-counter));
  for (RowVector &run : runs) {
    divide(run, scale, factor);
    auto map = qtile::MapOp::create(builder, run.values.getType(),
                                    ValueRange{run.values, zero});
    run.values = map;
    OpBuilder::InsertionGuard guard(builder);
    Block *body = builder.createBlock(&map.getRegion(), {},
                                      {zero.getType(), zero.getType()},
                                      {map.getLoc(), map.getLoc()});
    qgemm::YieldOp::create(builder,
                           plus(body->getArgument(0), body->getArgument(1)));
  }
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
  putForRow(Operand::OutSums, sum, runs.front());
}

void qgemm::quantize(KernelBuilder &builder, const Quantization &how,
                     MutableArrayRef<RowVector> runs, Sharers sharers) {
  RunQuantizer quantizer(builder, how);
  if (how.hasZero)
    return quantizer.scaleAndShift(runs, sharers);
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

// Magnitudes are in the order of their bits, and a NaN's are the largest.
Value qgemm::findLargestScale(KernelBuilder &builder) {
  constexpr int lanes = hardware::warpThreads;
  Integer lane = builder.read(qthread::Register::ThreadId) % lanes;
  Integer step(builder, lanes);
  Integer zero(builder, 0);
  auto loop =
      scf::ForOp::create(builder, zero, builder.getM(), step, Value(zero));
  builder.setInsertionPointToStart(loop.getBody());
  Integer row = (lane + loop.getInductionVar()).min(builder.getM() - 1);
  Value scale = builder.fetch(Operand::GivenScale, row, 0);
  Integer bits(builder,
               arith::BitcastOp::create(builder, builder.getI32Type(), scale));
  scf::YieldOp::create(builder,
                       Value((bits & INT32_MAX).max(loop.getRegionIterArg(0))));
  builder.setInsertionPointAfter(loop);
  Integer most(builder,
               qthread::ReduceOp::create(builder, qthread::Reduction::Max,
                                         loop.getResult(0)));
  // One past an infinity is a NaN.
  Integer isInfinite = most.equals(std::bit_cast<int32_t>(INFINITY));
  return arith::BitcastOp::create(builder, builder.getF32Type(),
                                  most + isInfinite.widen());
}
