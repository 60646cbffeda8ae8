//===- Problem.cpp - A quantized product as plain data --------------------===//

#include "qgemm/Formats/Problem.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace qgemm;

std::string_view qgemm::getName(Operand operand) {
  static constexpr std::array<std::string_view, operandKinds> names{
      "a",       "a_scale",       "a_outer_scale", "b",
      "b_scale", "b_outer_scale", "bias",          "out"};
  return names[static_cast<size_t>(operand)];
}

std::vector<Operand> Problem::getOperands() const {
  std::vector<Operand> operands;
  for (size_t index = 0; index < operandKinds; ++index) {
    auto operand = static_cast<Operand>(index);
    if (operand == Operand::A || operand == Operand::B ||
        operand == Operand::Out || getScale(operand) ||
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
  default:
    return nullptr;
  }
}

Storage Problem::getStorage(Operand operand, int64_t m) const {
  if (const Scale *scale = getScale(operand)) {
    const Blocking &blocking = scale->blocking;
    Storage storage{scale->type,
                    blocking.rows.countBlocks(operand < Operand::B ? m : n),
                    blocking.columns.countBlocks(k)};
    if (blocking.columnMajor)
      std::swap(storage.rows, storage.columns);
    return storage;
  }
  switch (operand) {
  case Operand::A:
    return {a.codes, m, k};
  case Operand::B:
    return {b.codes, n, k};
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
    bool rowsAreMLong = operand < Operand::B && scale->blocking.columnMajor &&
                        scale->blocking.rows.size == 1;
    return rowsAreMLong ? 16 : element;
  }
  if (operand == Operand::Bias)
    return element;
  return static_cast<int>(std::gcd(storage.columns * element, int64_t{16}));
}

int64_t Problem::getPackedStride(Operand operand, int64_t m) const {
  Storage storage = getStorage(operand, m);
  int64_t step =
      std::max(1, getAlignment(operand) / getByteWidth(storage.type));
  return (storage.columns + step - 1) / step * step;
}
