//===- Problem.cpp - What one kernel computes, as plain data --------------===//

#include "qgemm/Formats/Problem.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace qgemm;

std::string_view qgemm::getName(Operand operand) {
  static constexpr std::array<std::string_view, operandKinds> names{
      "a",         "a_scale",       "a_outer_scale", "a_zero",  "a_sums",
      "b",         "b_scale",       "b_outer_scale", "b_zero",  "b_offset",
      "b_sums",    "b_group_index", "bias",          "groups",  "given_scale",
      "workspace", "out",           "out_scale",     "out_sums"};
  return names[static_cast<size_t>(operand)];
}

static bool has(const Problem &problem, Operand operand) {
  const std::optional<Quantization> &quantization = problem.quantization;
  switch (operand) {
  case Operand::A:
  case Operand::Out:
    return true;
  case Operand::B:
    return problem.multiplies;
  case Operand::BGroupIndex:
    return problem.b.hasGroupIndex;
  case Operand::Bias:
    return problem.bias.has_value();
  case Operand::Groups:
    return problem.grouping != Grouping::None;
  case Operand::GivenScale:
    return quantization && quantization->hasGivenScale;
  case Operand::Workspace:
    return problem.packed && problem.reordersA();
  case Operand::OutScale:
    return quantization && quantization->scale;
  case Operand::OutSums:
    return quantization && quantization->sums;
  default:
    return problem.getScale(operand) != nullptr;
  }
}

std::vector<Operand> Problem::getOperands() const {
  std::vector<Operand> operands;
  operands.reserve(operandKinds);
  for (size_t index = 0; index < operandKinds; ++index)
    if (auto operand = static_cast<Operand>(index); has(*this, operand))
      operands.push_back(operand);
  return operands;
}

/// Each group takes whole squares, the last with at least one gap to mark its
/// end. There is room for any sizes, so a model's layers can share kernels.
static void leaveGaps(Problem &problem) {
  constexpr int side = FragmentOrder::side;
  Format &b = problem.b;
  int64_t &columns = problem.transposed ? problem.n : problem.k;
  problem.gaps = side * b.groupCount - columns % side;
  columns += problem.gaps;
  for (std::optional<Scale> *scale :
       {&b.scale, &b.outerScale, &b.zero, &b.offset})
    if (*scale && !(*scale)->blocking.columns.isWhole())
      (*scale)->blocking.columns = {side};
}

Problem Problem::getPacked() const {
  if (packed || !needsPacking())
    return *this;
  Problem result = *this;
  result.packed = true;
  if (b.groupCount != 0)
    leaveGaps(result);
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

static Storage storeScales(const Scale &scale, int64_t rows, int64_t columns) {
  Storage storage{scale.type, scale.blocking.rows.countBlocks(rows),
                  scale.blocking.columns.countBlocks(columns)};
  if (scale.blocking.columnMajor)
    std::swap(storage.rows, storage.columns);
  return storage;
}

static Storage storeQuantized(const Quantization &quantization, Operand operand,
                              int64_t rows, int64_t columns) {
  if (operand == Operand::OutSums)
    return {quantization.sums.value_or(ElementType::F32), rows, 1};
  if (operand == Operand::Out)
    return quantization.codes == ElementType::E2M1
               ? Storage{ElementType::U8, rows, columns / 2}
               : Storage{quantization.codes, rows, columns};
  Scale scale = quantization.scale.value_or(Scale());
  int64_t words = divideUp(scale.blocking.columns.countBlocks(columns), 4);
  if (quantization.layout == ScaleLayout::Packed)
    return {ElementType::I32, words, rows};
  if (quantization.layout == ScaleLayout::Swizzled)
    return {scale.type, divideUp(rows, 128), words * 512};
  return storeScales(scale, rows, columns);
}

static Storage storePlane(const Problem &problem, Operand operand, int64_t m) {
  int64_t rows = belongsToA(operand) ? m : problem.getWeightRows();
  int64_t columns =
      belongsToA(operand) ? problem.k : problem.getWeightColumns();
  if (const Scale *scale = problem.getScale(operand)) {
    if (isWeight(operand) && problem.b.groupCount != 0 && !problem.packed)
      columns = problem.b.groupCount * scale->blocking.columns.size;
    return storeScales(*scale, rows, columns);
  }
  FragmentOrder order = problem.getOrder();
  int64_t outputGaps = problem.transposed ? problem.gaps : 0;
  switch (operand) {
  case Operand::A:
    return {problem.a.codes, rows,
            problem.transposed ? columns : columns - problem.gaps};
  case Operand::B:
    if (!problem.packed || !problem.hasNarrowWeights())
      return {problem.b.codes, rows, columns};
    return {ElementType::I64, divideUp(rows, FragmentOrder::side),
            divideUp(problem.getColumnPadding() + columns,
                     order.countSquareColumns()) *
                order.countSquareWords()};
  case Operand::Workspace:
    // Rows are whole pieces of 16 bytes.
    return {problem.a.codes, m, divideUp(problem.k, 8) * 8};
  case Operand::BGroupIndex:
    return {ElementType::I32, 1, columns};
  case Operand::Bias:
    return {problem.bias.value_or(problem.output), 1, problem.n - outputGaps};
  case Operand::Groups:
    return {ElementType::I32, 1,
            problem.grouping == Grouping::Masked ? problem.experts : m};
  case Operand::GivenScale:
    return {ElementType::F32, 1, 1};
  default:
    if (problem.quantization)
      return storeQuantized(*problem.quantization, operand, m,
                            problem.getOutputColumns());
    return {problem.output, m, problem.getOutputColumns() - outputGaps};
  }
}

Storage Problem::getStorage(Operand operand, int64_t m) const {
  Storage storage = storePlane(*this, operand, m);
  storage.planes = hasPlanes(operand) ? experts : 1;
  return storage;
}

/// Whether `operand` holds values for single rows side by side, as TMA can load
/// them.
static bool isPadded(const Problem &problem, Operand operand) {
  const Scale *scale = belongsToA(operand) || problem.packed
                           ? problem.getScale(operand)
                           : nullptr;
  if (operand == Operand::OutScale && problem.quantization &&
      problem.quantization->scale) {
    if (problem.quantization->layout != ScaleLayout::Plain)
      return true;
    scale = &*problem.quantization->scale;
  }
  return scale && scale->blocking.columnMajor && scale->blocking.rows.size == 1;
}

int Problem::getAlignment(Operand operand) const {
  if (int given = alignments[static_cast<size_t>(operand)])
    return given;
  Storage storage = getStorage(operand, 1);
  int element = getByteWidth(storage.type);
  if (operand == Operand::A || operand == Operand::B ||
      operand == Operand::Workspace || operand == Operand::Out)
    return static_cast<int>(std::gcd(storage.columns * element, int64_t{16}));
  return isPadded(*this, operand) ? 16 : element;
}

int64_t Problem::getPackedStride(Operand operand, int64_t m) const {
  Storage storage = getStorage(operand, m);
  int64_t step =
      std::max(1, getAlignment(operand) / getByteWidth(storage.type));
  return divideUp(storage.columns, step) * step;
}
