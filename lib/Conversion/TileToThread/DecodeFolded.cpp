//===- DecodeFolded.cpp - e2m1 and its scale to e5m2 ----------------------===//
//
// A block's eight magnitudes fill two registers, from which one `prmt` picks
// four. All but zero are normal numbers, so a scale only adds to their
// exponents, and each of the two registers takes one multiply-add.
//
//===----------------------------------------------------------------------===//

#include "Numbers.h"
#include "WarpDecoder.h"
#include "qgemm/Formats/FoldedOrder.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

namespace {
/// Four of the magnitudes in e5m2, and what doubling adds to them.
struct HalfTable {
  uint32_t bytes;
  uint32_t doubling;
};
} // namespace

/// 0, 0.5, 1 and 1.5; and 2, 3, 4 and 6.
static constexpr HalfTable lowHalf{0x3E3C3800, 0x04040400};
static constexpr HalfTable highHalf{0x46444240, 0x04040404};

static Value loadScale(Emitter &emit, WarpDecoder &strip,
                       TypedValue<SharedType> scales,
                       const WarpDecoder::Register &codes) {
  Integer row = strip.locateSquare(emit(0)).first + emit.getLane() / 4;
  Integer first =
      strip.locateFactor(scales, emit(0), row,
                         int64_t{codes.rowHalf} * FragmentOrder::quadrantSide);
  // Added last, the segment's offset becomes part of the load.
  Integer address = first + strip.getSegment(scales, codes.square) *
                                scales.getType().getColumns();
  return arith::ExtUIOp::create(
      emit, emit.getI32Type(),
      qthread::LoadOp::create(emit, emit.getI8Type(), address));
}

Value qgemm::decodeFolded(Emitter &emit, DecodeOp op, DecodeOp::Adaptor in) {
  WarpDecoder strip(emit, op, in);
  DenseMap<std::pair<int, int>, Value> scales;
  return strip.decode([&](const WarpDecoder::Register &codes) -> Value {
    Value &scale = scales[{codes.square, codes.rowHalf}];
    if (!scale)
      scale = op.getScale() ? loadScale(emit, strip, op.getScale(), codes)
                            : Value(emit(FoldedOrder::unitScale));
    auto tabulate = [&](HalfTable half) {
      return emit(scale) * half.doubling +
             static_cast<int32_t>(half.bytes -
                                  FoldedOrder::unitScale * half.doubling);
    };
    Integer low = tabulate(lowHalf);
    Integer high = tabulate(highHalf);
    Integer selectors = (codes.word & FoldedOrder::magnitudeBits) /
                        (1 << FoldedOrder::locateMagnitude(codes.shift / 4));
    Integer magnitudes =
        emit(qthread::PermuteOp::create(emit, low, high, selectors));
    return maskAndJoin(emit, codes.word * (1 << (4 - codes.shift)),
                       inEachByte(0x80), magnitudes);
  });
}
