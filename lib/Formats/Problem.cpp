//===- Problem.cpp - A quantized product as plain data --------------------===//

#include "qgemm/Formats/Problem.h"

#include "qgemm/Layout/FragmentOrder.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace qgemm;

std::string_view qgemm::getName(Operand operand) {
  static constexpr std::array<std::string_view, operandKinds> names{
      "a",      "a_scale",   "a_outer_scale",
      "b",      "b_scale",   "b_outer_scale",
      "b_zero", "b_offset",  "b_group_index",
      "bias",   "workspace", "out"};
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
  case Operand::BScale:
    return get(b.scale);
  case Operand::BOuterScale:
    return get(b.outerScale);
  case Operand::BZero:
    return get(b.zero);
  case Operand::BOffset:
    return get(b.offset);
  default:
    return nullptr;
  }
}

Problem Problem::getPacked() const {
  if (!needsPacking())
    return *this;
  Problem result = *this;
  result.packed = true;
  for (auto index = static_cast<size_t>(Operand::B);
       index < static_cast<size_t>(Operand::Bias); ++index)
    result.alignments[index] = 0;
  for (std::optional<Scale> *scale : {&result.b.scale, &result.b.outerScale,
                                      &result.b.zero, &result.b.offset})
    if (*scale)
      (*scale)->blocking.columnMajor = (*scale)->blocking.rows.size == 1;
  return result;
}

int Problem::getColumnPadding() const {
  if (!needsPacking())
    return 0;
  for (const std::optional<Scale> &scale : {b.scale, b.zero, b.offset})
    if (scale && scale->blocking.columns.countBlocks(getWeightColumns()) > 1)
      return static_cast<int>(scale->blocking.columns.origin %
                              FragmentOrder::side);
  return 0;
}

static int64_t countSquares(int64_t extent) {
  return (extent + FragmentOrder::side - 1) / FragmentOrder::side;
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
    if (!packed)
      return {b.codes, getWeightRows(), getWeightColumns()};
    return {ElementType::I64, countSquares(getWeightRows()),
            countSquares(getColumnPadding() + getWeightColumns()) *
                FragmentOrder{getBitWidth(b.codes)}.countSquareWords()};
  case Operand::Workspace:
    // Rows are whole pieces of 16 bytes.
    return {a.codes, m, (k + 7) / 8 * 8};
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
  return (storage.columns + step - 1) / step * step;
}
