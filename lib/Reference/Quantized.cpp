//===- Quantized.cpp - A quantiser's formulas and its outputs -------------===//

#include "qgemm/Reference/Quantized.h"

#include "qgemm/Support/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

BlockScale::BlockScale(const Quantization &how, float amax, float given)
    : scale(given), factor(0) {
  float top = how.getLargestCode();
  if (how.hasGlobalScale()) {
    scale = given * (amax * (1 / top));
    roundTo(how.scale->type, scale);
    if (scale != 0)
      factor = 1 / (scale * (1 / given));
    return;
  }

  amax = std::min(std::max(amax, how.floor), how.ceiling);
  if (!how.isStatic())
    scale = amax / how.countSteps();
  if (how.powerOfTwo) {
    uint8_t exponent = getExponentAbove(scale);
    double power = 0;
    decode(ElementType::E8M0, &exponent, power);
    scale = static_cast<float>(power);
  }
  switch (how.recipe) {
  case Recipe::InverseScale:
    factor = 1 / scale;
    break;
  case Recipe::InverseAmax:
    factor = 1 / amax * top;
    break;
  case Recipe::Ratio:
    factor = top / amax;
    break;
  case Recipe::Divide:
    factor = scale;
    divides = true;
    break;
  }
  if (how.scale)
    roundTo(how.scale->type, scale);
}

void qgemm::roundToCodes(const Quantization &how,
                         MutableArrayRef<float> values) {
  if (how.tiesAway)
    for (float &value : values)
      value = std::round(value);
  roundTo(how.codes, values);
}

std::vector<double> qgemm::readOutputRow(const Matrix &out, int64_t row) {
  bool hasPairs = out.getLayout().type == ElementType::U8;
  std::vector<double> values(out.getLayout().columns * (hasPairs ? 2 : 1));
  if (!hasPairs) {
    out.read(row, 0, values);
    return values;
  }
  std::vector<uint8_t> codes;
  codes.reserve(values.size());
  for (uint8_t pair : out.getRow(row)) {
    codes.push_back(pair % 16);
    codes.push_back(pair / 16);
  }
  decode(ElementType::E2M1, codes.data(), values);
  return values;
}

MutableArrayRef<uint8_t> qgemm::locateScale(const Quantization &how,
                                            const Matrix &scales, int64_t m,
                                            int64_t row, int64_t block) {
  int64_t firstLine = row / m * scales.getLayout().rows;
  row %= m;
  auto at = [&](int64_t line, int64_t index, int width) {
    return scales.getRow(firstLine + line).slice(index * width, width);
  };
  if (how.layout == ScaleLayout::Packed)
    return at(block / 4, 4 * row + block % 4, 1);
  // A line is [blocks / 4][32][4][4].
  if (how.layout == ScaleLayout::Swizzled)
    return at(row / 128,
              ((block / 4 * 32 + row % 32) * 4 + row / 32 % 4) * 4 + block % 4,
              1);
  auto [type, blocking] = how.scale.value_or(Scale());
  int64_t down = blocking.rows.getBlock(row);
  return blocking.columnMajor ? at(block, down, getByteWidth(type))
                              : at(down, block, getByteWidth(type));
}
