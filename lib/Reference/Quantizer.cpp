//===- Quantizer.cpp - Quantising by the extremes of blocks ---------------===//

#include "Quantizer.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

Quantizer::Quantizer(const Format &format, const Scale &scale,
                     const Storage &codes)
    : blocking(scale.blocking), limits(getLimits(codes.type)),
      isSymmetric(!format.zero && !format.offset),
      hasIntegerStep(isInteger(scale.type)),
      hasIntegerZero(hasIntegerStep ||
                     (format.zero && isInteger(format.zero->type))),
      width(blocking.columns.countBlocks(codes.columns)),
      ranges(blocking.rows.countBlocks(codes.rows) * width) {}

static void raise(std::atomic<float> &maximum, float value) {
  for (float seen = maximum;
       seen < value && !maximum.compare_exchange_weak(seen, value);) {
  }
}

void Quantizer::observe(int64_t row, MutableArrayRef<float> values) {
  forEachPart(blocking, row, values,
              [&](auto part, int64_t rowBlock, int64_t block) {
                float least = 0;
                float greatest = 0;
                for (float value : part) {
                  least = std::min(least, value);
                  greatest = std::max(greatest, value);
                }
                Range &range = ranges[rowBlock * width + block];
                raise(range.below, -least);
                raise(range.above, greatest);
              });
}

void Quantizer::quantize(int64_t row, MutableArrayRef<float> values) const {
  forEachPart(blocking, row, values,
              [&](auto part, int64_t rowBlock, int64_t block) {
                Grid grid = getGrid(rowBlock, block);
                float factor = 1 / grid.step;
                for (float &value : part)
                  value = value * factor + grid.zero;
              });
}

Quantizer::Grid Quantizer::getGrid(int64_t rowBlock,
                                   int64_t columnBlock) const {
  const Range &range = ranges[rowBlock * width + columnBlock];
  float below = range.below;
  float above = range.above;
  float step =
      (isSymmetric ? std::max(below, above) : (below + above) / 2) / getReach();
  if (hasIntegerStep)
    step = std::max(1.0F, std::rint(step));
  if (isSymmetric)
    return {step, limits.lowest < 0 ? 0 : getReach()};
  float zero = static_cast<float>(limits.lowest) + below / step;
  return {step, hasIntegerZero ? std::rint(zero) : zero};
}
