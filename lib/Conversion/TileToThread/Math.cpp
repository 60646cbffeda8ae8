//===- Math.cpp - Fragments as each thread's registers --------------------===//
//
// Scales are expanded to one for each register. LLVM merges the repeated
// products, so a block scale costs one multiply for each of a thread's rows.
//
//===----------------------------------------------------------------------===//

#include "Numbers.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static Value lowerWarp(Emitter &emit, WarpOp /*op*/, WarpOp::Adaptor /*in*/) {
  return emit.frame.warp;
}

// ptxas 13 overlooks that a wgmma changes its registers, and merges two
// promotions whose text is the same. Only their totals set them apart, so each
// zero after the first is a value of its own: some of M's upper bits.
static Value lowerZero(Emitter &emit, ZeroOp op, ZeroOp::Adaptor /*in*/) {
  VectorType type = getRegisterType(op.getType());
  int earlier = emit.frame.zeros++;
  if (earlier == 0 || op.getType().getIsInteger() ||
      !emit.frame.architecture.hasWgmma)
    return arith::ConstantOp::create(emit, emit.getZeroAttr(type));
  Integer bits = emit(emit.frame.getRows()) & (2 * maxExtent * earlier);
  Value zero = emit.fromBits(bits);
  return emit.pack(SmallVector<Value>(type.getNumElements(), zero));
}

// A thread's registers go by groups of 8 columns.
static Value lowerPad(Emitter &emit, PadOp op, PadOp::Adaptor in) {
  VectorType type = getRegisterType(op.getType());
  SmallVector<Value> values = emit.unpack(in.getValue());
  values.resize(
      type.getNumElements(),
      arith::ConstantOp::create(emit, emit.getZeroAttr(type.getElementType())));
  return emit.pack(values);
}

static Value lowerSplat(Emitter &emit, SplatOp op, SplatOp::Adaptor /*in*/) {
  return arith::ConstantOp::create(
      emit,
      DenseElementsAttr::get(getRegisterType(op.getType()), op.getValue()));
}

static Integer exceeds(Emitter &emit, Value value, Value limit) {
  return emit(arith::CmpFOp::create(emit, arith::CmpFPredicate::OGT,
                                    math::AbsFOp::create(emit, value), limit));
}

/// An 8-bit NaN widens to a value past its type's largest.
static Value widenFactor(Emitter &emit, Value bits, Type type, bool isFinite) {
  Value wide = widenToF32(emit, bits, type);
  if (isFinite || type.getIntOrFloatBitWidth() > 8)
    return wide;
  auto restore = [&](Value value) -> Value {
    Value largest =
        emit.getReal(static_cast<float>(getLargest(*findElementType(type))));
    return arith::SelectOp::create(emit, exceeds(emit, value, largest),
                                   emit.getReal(NAN), value);
  };
  return isa<VectorType>(wide.getType())
             ? emit.pack(llvm::map_to_vector(emit.unpack(wide), restore))
             : restore(wide);
}

static Value lowerSpread(Emitter &emit, SpreadOp op, SpreadOp::Adaptor in) {
  SharedType tile = op.getSource().getType();
  int64_t entries = tile.getColumns();
  int64_t step = op.getStep();
  int64_t segmentBytes = entries * tile.getElementBytes();
  Integer segment = emit(in.getSource());
  if (in.getSkip())
    segment = segment + emit(in.getSkip()) * segmentBytes;
  segment = segment + op.getSegment() * segmentBytes;
  auto load = [&](Integer element, int64_t distance, int count = 1) -> Value {
    Integer address =
        entries == 1
            ? segment
            : Emitter::getEntryAddress(tile, segment, element, distance, step);
    Value bits = loadBits(emit, tile.getElementType(), address, count);
    if (!op.getType().getIsInteger())
      return widenFactor(emit, bits, tile.getElementType(), op.getFinite());
    Type word = emit.getI32Type();
    return tile.getElementType() == word
               ? bits
               : arith::ExtSIOp::create(
                     emit, count == 1 ? word : VectorType::get(count, word),
                     bits);
  };

  SmallVector<Value> values;
  if (Value first = in.getFirst()) {
    Integer row = emit.getThreadRow() + first;
    values.push_back(load(row, 0));
    values.push_back(step % 16 == 0 ? values.back() : load(row, 8));
    return emit.pack(values);
  }
  SmallVector<Value> ends;
  if (in.getUntil())
    ends = emit.unpack(load(emit(0), 0, 2));
  auto getRun = [&](int64_t start) -> Value {
    if (ends.empty())
      return load(emit(0), start);
    if (start == 0)
      return ends.front();
    return arith::SelectOp::create(emit, emit(start) < in.getUntil(),
                                   ends.front(), ends.back());
  };
  // A thread has two neighbours in each group of 8 columns.
  for (int64_t group = 0; group < op.getType().getColumns(); group += 8) {
    if (step % 8 == 0) {
      Value value = group % step == 0 ? getRun(group) : values.back();
      values.append(2, value);
      continue;
    }
    Integer column = emit.getThreadColumn();
    if (step == 1 && entries % 2 == 0)
      values.append(emit.unpack(load(column, group, 2)));
    else
      values.append({load(column, group), load(column, group + 1)});
  }
  return emit.pack(values);
}

static Value multiply(Emitter &emit, Value left, Value right) {
  if (!left || !right)
    return left ? left : right;
  return arith::MulFOp::create(emit, left, right);
}

/// The product of an op's scales, for each register; or null.
template <typename Op>
static Value multiplyScales(Emitter &emit, Op op, typename Op::Adaptor in) {
  Value ofRows;
  Value others;
  for (auto [scale, registers] :
       llvm::zip_equal(op.getScales(), in.getScales())) {
    auto shape = cast<FragmentType>(scale.getType());
    if (shape.getColumns() == 1)
      ofRows = multiply(emit, ofRows, registers);
    else
      others =
          multiply(emit, others, emit.expand(shape, registers, op.getType()));
  }
  auto column = emit.getType<FragmentType>(FragmentType::height, 1, false);
  return multiply(emit,
                  ofRows ? emit.expand(column, ofRows, op.getType()) : nullptr,
                  others);
}

static Value toReal(Emitter &emit, FragmentType type, Value registers) {
  if (!type.getIsInteger())
    return registers;
  return arith::SIToFPOp::create(emit, getRegisterType(type.getReal()),
                                 registers);
}

/// An i64 under 2^55 as FP32. Some cards convert 64 bits eight times slower
/// than 32, so this takes two parts, which are exact under 2^48.
static Value wideToReal(Emitter &emit, Integer wide) {
  constexpr int64_t split = 1 << std::numeric_limits<float>::digits;
  auto convert = [&](Integer part) -> Value {
    return arith::SIToFPOp::create(
        emit, emit.getF32Type(),
        arith::TruncIOp::create(emit, emit.getI32Type(), part));
  };
  Value high = convert(wide / split);
  Value low = convert(wide % split);
  return math::FmaOp::create(emit, high, emit.getReal(split), low);
}

static Value lowerConvert(Emitter &emit, ConvertOp op, ConvertOp::Adaptor in) {
  if (op.getFactors().empty())
    return toReal(emit, op.getValue().getType(), in.getValue());
  auto getFactor = [&](unsigned index) {
    return emit.unpack(
        emit.expand(cast<FragmentType>(op.getFactors()[index].getType()),
                    in.getFactors()[index], op.getType()));
  };
  SmallVector<Value> values = emit.unpack(in.getValue());
  SmallVector<Value> zeros = getFactor(0);
  SmallVector<Value> sums = getFactor(1);
  for (auto [value, zero, sum] : llvm::zip_equal(values, zeros, sums)) {
    Integer excess = emit(zero).widenSigned();
    excess = excess * emit(sum).widenSigned();
    value = wideToReal(emit, emit(value).widenSigned() - excess);
  }
  return emit.pack(values);
}

static Value lowerPromote(Emitter &emit, PromoteOp op, PromoteOp::Adaptor in) {
  Value partial = toReal(emit, op.getPartial().getType(), in.getPartial());
  if (Value scale = multiplyScales(emit, op, in))
    return math::FmaOp::create(emit, partial, scale, in.getTotal());
  return arith::AddFOp::create(emit, partial, in.getTotal());
}

static constexpr int binade = 1 << 23;
static constexpr int one = 127 * binade;
/// A sum can be multiplied by any scale within so many binades of one.
static constexpr int reach = 60 * binade;

static Value isOutOfReach(Emitter &emit, Value scales) {
  Value least = emit(-1);
  Value most = emit(0);
  for (Value scale : emit.unpack(scales)) {
    // Doubling drops the sign, and a zero wraps around.
    Integer bits = emit.toBits(scale) * 2;
    least = arith::MinUIOp::create(emit, least, bits - 1);
    most = arith::MaxUIOp::create(emit, most, bits);
  }
  Integer isSmall = emit(least) / 2 < one - reach;
  return isSmall | (emit(most) / 2 >= one + reach);
}

/// Each of `scales` as a factor within reach, and a power of two.
static std::pair<Value, Value> splitScales(Emitter &emit, Value scales) {
  SmallVector<Value> near = emit.unpack(scales);
  SmallVector<Value> rests;
  for (Value &scale : near) {
    Integer magnitude = emit.toBits(scale) & INT32_MAX;
    Integer exponent =
        magnitude.equals(0).select(emit(one), magnitude & -binade);
    Integer beyond = exponent - exponent.max(one - reach).min(one + reach);
    scale = multiply(emit, scale, emit.fromBits(emit(one) - beyond));
    rests.push_back(emit.fromBits(beyond + one));
  }
  Value factors = emit.pack(near);
  return {factors, emit.pack(rests)};
}

// Two scales' product may leave FP32 where the result does not. So the first
// scale's side comes first, and what that has out of reach comes last.
static Value lowerScale(Emitter &emit, ScaleOp op, ScaleOp::Adaptor in) {
  // An integer is never so small that it would bring an overflow back.
  if (llvm::all_equal(op.getScales().getTypes()) ||
      op.getValue().getDefiningOp<ConvertOp>())
    return multiply(emit, in.getValue(), multiplyScales(emit, op, in));

  auto side = cast<FragmentType>(op.getScales().front().getType());
  Value first;
  Value second;
  for (auto [scale, registers] :
       llvm::zip_equal(op.getScales(), in.getScales())) {
    auto shape = cast<FragmentType>(scale.getType());
    if (shape == side)
      first = multiply(emit, first, registers);
    else
      second =
          multiply(emit, second, emit.expand(shape, registers, op.getType()));
  }
  auto scaleBy = [&](Value value, Value factors) {
    return multiply(emit, value, emit.expand(side, factors, op.getType()));
  };
  return emit.emitRarely(
      in.getValue().getType(), isOutOfReach(emit, first),
      [&] {
        auto [near, rests] = splitScales(emit, first);
        return scaleBy(multiply(emit, scaleBy(in.getValue(), near), second),
                       rests);
      },
      [&] { return multiply(emit, scaleBy(in.getValue(), first), second); });
}

static Value lowerAdd(Emitter &emit, AddOp op, AddOp::Adaptor in) {
  Value addend =
      emit.expand(op.getAddend().getType(), in.getAddend(), op.getType());
  if (op.getType().getIsInteger())
    return arith::AddIOp::create(emit, in.getValue(), addend);
  return arith::AddFOp::create(emit, in.getValue(), addend);
}

static Value lowerAddProduct(Emitter &emit, AddProductOp op,
                             AddProductOp::Adaptor in) {
  Value lhs = emit.expand(op.getLhs().getType(), in.getLhs(), op.getType());
  Value rhs = emit.expand(op.getRhs().getType(), in.getRhs(), op.getType());
  return math::FmaOp::create(emit, lhs, rhs, in.getValue());
}

static Value lowerPin(Emitter &emit, PinOp /*op*/, PinOp::Adaptor in) {
  return qthread::PinOp::create(emit, in.getValue());
}

void qgemm::addMathLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerWarp, lowerZero, lowerPad, lowerSplat, lowerSpread,
                lowerPromote, lowerConvert, lowerScale, lowerAdd,
                lowerAddProduct, lowerPin);
}
