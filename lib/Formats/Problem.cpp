//===- Problem.cpp - A quantized product as plain data --------------------===//

#include "qgemm/Formats/Problem.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace qgemm;

std::string_view qgemm::getName(Operand operand) {
  static constexpr std::array<std::string_view, operandKinds> names{
      "a",      "a_scale",       "a_outer_scale", "a_zero",    "a_sums",
      "b",      "b_scale",       "b_outer_scale", "b_zero",    "b_offset",
      "b_sums", "b_group_index", "bias",          "workspace", "out"};
  return names[static_cast<size_t>(operand)];
}

std::vector<Operand> Problem::getOperands() const {
  std::vector<Operand> operands;
  for (size_t index = 0; index < operandKinds; ++index) {
    auto operand = static_cast<Operand>(index);
    if (operand == Operand::A || operand == Operand::B ||
        operand == Operand::Out || getScale(operand) ||
        (operand == Operand::BGroupIndex && b.hasGroupIndex) ||
        (operand == Operand::Workspace && packed && reordersA()) ||
        (operand == Operand::Bias && bias))
      operands.push_back(operand);
  }
  return operands;
}

const Scale *Problem::getScale(Operand operand) const {
  auto get = [](const std::optional<Scale> &scale) {
    return scale ? &*scale : nullptr;
  };
  switch (operand) {
  case Operand::AScale:
    return get(a.scale);
  case Operand::AOuterScale:
    return get(a.outerScale);
  case Operand::AZero:
    return get(a.zero);
  case Operand::ASums:
    return get(a.sums);
  case Operand::BScale:
    return get(b.scale);
  case Operand::BOuterScale:
    return get(b.outerScale);
  case Operand::BZero:
    return get(b.zero);
  case Operand::BOffset:
    return get(b.offset);
  case Operand::BSums:
    return get(b.sums);
  default:
    return nullptr;
  }
}

Problem Problem::getPacked() const {
  if (!needsPacking())
    return *this;
  Problem result = *this;
  result.packed = true;
  if (a.zero)
    result.b.sums = Scale{ElementType::I32, {.rows = {1}, .columns = {}}};
  for (auto index = static_cast<size_t>(hasNarrowWeights() ? Operand::B
                                                           : Operand::BScale);
       index < static_cast<size_t>(Operand::Bias); ++index)
    result.alignments[index] = 0;
  for (std::optional<Scale> *scale :
       {&result.b.scale, &result.b.outerScale, &result.b.zero, &result.b.offset,
        &result.b.sums})
    if (*scale)
      (*scale)->blocking.columnMajor = (*scale)->blocking.rows.size == 1;
  return result;
}

int Problem::getColumnPadding() const {
  if (!hasNarrowWeights())
    return 0;
  for (const std::optional<Scale> &scale : {b.scale, b.zero, b.offset})
    if (scale && scale->blocking.columns.countBlocks(getWeightColumns()) > 1)
      return static_cast<int>(scale->blocking.columns.origin %
                              getOrder().countSquareColumns());
  return 0;
}

static int64_t divideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

Storage Problem::getStorage(Operand operand, int64_t m) const {
  if (const Scale *scale = getScale(operand)) {
    const Blocking &blocking = scale->blocking;
    bool ofA = belongsToA(operand);
    Storage storage{scale->type,
                    blocking.rows.countBlocks(ofA ? m : getWeightRows()),
                    blocking.columns.countBlocks(ofA ? k : getWeightColumns())};
    if (blocking.columnMajor)
      std::swap(storage.rows, storage.columns);
    return storage;
  }
  switch (operand) {
  case Operand::A:
    return {a.codes, m, k};
  case Operand::B:
    if (!packed || !hasNarrowWeights())
      return {b.codes, getWeightRows(), getWeightColumns()};
    return {ElementType::I64, divideUp(getWeightRows(), FragmentOrder::side),
            divideUp(getColumnPadding() + getWeightColumns(),
                     getOrder().countSquareColumns()) *
                getOrder().countSquareWords()};
  case Operand::Workspace:
    // Rows are whole pieces of 16 bytes.
    return {a.codes, m, divideUp(k, 8) * 8};
  case Operand::BGroupIndex:
    return {ElementType::I32, 1, getWeightColumns()};
  case Operand::Bias:
    return {bias.value_or(output), 1, n};
  default:
    return {output, m, n};
  }
}

int Problem::getAlignment(Operand operand) const {
  if (int given = alignments[static_cast<size_t>(operand)])
    return given;
  Storage storage = getStorage(operand, 1);
  int element = getByteWidth(storage.type);
  if (const Scale *scale = getScale(operand)) {
    bool isPadded = (belongsToA(operand) || packed) &&
                    scale->blocking.columnMajor &&
                    scale->blocking.rows.size == 1;
    return isPadded ? 16 : element;
  }
  if (operand == Operand::Bias || operand == Operand::BGroupIndex)
    return element;
  return static_cast<int>(std::gcd(storage.columns * element, int64_t{16}));
}

int64_t Problem::getPackedStride(Operand operand, int64_t m) const {
  Storage storage = getStorage(operand, m);
  int64_t step =
      std::max(1, getAlignment(operand) / getByteWidth(storage.type));
  return divideUp(storage.columns, step) * step;
}
