//===- GemmSpec.cpp - One GEMM, as plain data -----------------------------===//

#include "qgemm/Formats/GemmSpec.h"

using namespace qgemm;

static bool reads(const GemmSpec &gemm, Operand operand) {
  switch (operand) {
  case Operand::A:
  case Operand::B:
    return true;
  case Operand::BGroupIndex:
    return gemm.b.hasGroupIndex;
  case Operand::Bias:
    return gemm.bias.has_value();
  case Operand::Groups:
    return gemm.moeLayout != MoeLayout::None;
  case Operand::Ids:
    return gemm.topK != 0;
  case Operand::Workspace:
    return gemm.packed && gemm.reordersA();
  default:
    return gemm.getScale(operand) != nullptr;
  }
}

std::vector<Operand> GemmSpec::getInputs() const {
  std::vector<Operand> operands;
  for (size_t index = 0; index < operandRoles; ++index)
    if (auto operand = static_cast<Operand>(index); reads(*this, operand))
      operands.push_back(operand);
  return operands;
}

/// Each group takes whole squares, the last with at least one gap to mark its
/// end. There is room for any sizes, so a model's layers can share kernels.
static void leaveGaps(GemmSpec &gemm) {
  constexpr int side = FragmentOrder::side;
  Format &b = gemm.b;
  int64_t &columns = gemm.transposed ? gemm.n : gemm.k;
  gemm.gaps = side * b.groupCount - columns % side;
  columns += gemm.gaps;
  for (std::optional<Scale> *scale :
       {&b.scale, &b.outerScale, &b.zero, &b.offset})
    if (*scale && !(*scale)->blocking.columns.isWhole())
      (*scale)->blocking.columns = {side};
}

GemmSpec GemmSpec::getPacked() const {
  if (packed || !needsPacking())
    return *this;
  GemmSpec result = *this;
  result.packed = true;
  if (b.groupCount != 0)
    leaveGaps(result);
  if (a.zero)
    result.b.sums = Scale{ElementType::I32, {.rows = {1}, .columns = {}}};
  if (foldsScales())
    result.b.outerScale = Scale{ElementType::F32, {.rows = {1}, .columns = {}}};
  for (auto index = static_cast<size_t>(hasNarrowWeights() ? Operand::B
                                                           : Operand::BScale);
       index < static_cast<size_t>(Operand::Bias); ++index)
    result.alignments[index] = 0;
  for (std::optional<Scale> *scale :
       {&result.b.scale, &result.b.outerScale, &result.b.zero, &result.b.offset,
        &result.b.sums})
    if (*scale)
      (*scale)->blocking.columnMajor = (*scale)->blocking.rows.size == 1;
  if (std::optional<Scale> &zero = result.b.zero; sharesZeroBytes()) {
    zero->type = ElementType::U8;
    if (zero->blocking.rows.size == 1)
      zero->blocking.rows = {getOrder().countZerosInByte()};
  }
  return result;
}

int GemmSpec::getColumnPadding() const {
  if (!hasNarrowWeights())
    return 0;
  for (const std::optional<Scale> &scale : {b.scale, b.zero, b.offset})
    if (scale && scale->blocking.columns.countBlocks(getWeightColumns()) > 1)
      return static_cast<int>(scale->blocking.columns.origin %
                              getOrder().countBrickColumns());
  return 0;
}

static int64_t divideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

static Buffer describePlane(const GemmSpec &gemm, Operand operand) {
  Extent tokens{1, {std::max(gemm.topK, 1)}};
  Extent rows = belongsToA(operand) ? tokens : Extent{gemm.getWeightRows()};
  int64_t columns = belongsToA(operand) ? gemm.k : gemm.getWeightColumns();
  if (const Scale *scale = gemm.getScale(operand)) {
    if (isWeight(operand) && gemm.b.groupCount != 0 && !gemm.packed)
      columns = gemm.b.groupCount * scale->blocking.columns.size;
    return describeScales(operand, *scale, rows, {columns},
                          /*isPadded=*/belongsToA(operand) || gemm.packed);
  }
  auto asMatrix = [&](ElementType type, Extent height, int64_t width) {
    Buffer buffer{operand, type, height, {width}};
    buffer.alignToRows();
    return buffer;
  };
  auto asVector = [&](ElementType type, Extent length) {
    return Buffer{operand, type, {1}, length, 0, getByteWidth(type)};
  };
  FragmentOrder order = gemm.getOrder();
  int64_t outputs = gemm.n - (gemm.transposed ? gemm.gaps : 0);
  switch (operand) {
  case Operand::A:
    return asMatrix(gemm.a.codes, rows,
                    gemm.transposed ? columns : columns - gemm.gaps);
  case Operand::B:
    if (!gemm.packed || !gemm.hasNarrowWeights())
      return asMatrix(gemm.b.codes, rows, columns);
    return asMatrix(
        ElementType::I64, {divideUp(rows.count, FragmentOrder::side)},
        divideUp(gemm.getColumnPadding() + columns, order.countBrickColumns()) *
            order.countBrickWords());
  case Operand::Workspace:
    // Rows are whole pieces of 16 bytes.
    return asMatrix(gemm.a.codes, Extent::perRow(), divideUp(gemm.k, 8) * 8);
  case Operand::BGroupIndex:
    return asVector(ElementType::I32, {columns});
  case Operand::Bias:
    return asVector(gemm.bias.value_or(gemm.output), {outputs});
  case Operand::Ids:
    return {operand, ElementType::I32, tokens, {gemm.topK}, 0, sizeof(int32_t)};
  case Operand::Groups:
    return asVector(ElementType::I32, hasCounts(gemm.moeLayout)
                                          ? Extent{gemm.experts}
                                          : Extent::perRow());
  default:
    return asMatrix(gemm.output, Extent::perRow(), outputs);
  }
}

Buffer GemmSpec::describe(Operand operand) const {
  Buffer buffer = describePlane(*this, operand);
  if (isWeight(operand)
          ? moeLayout != MoeLayout::None
          : moeLayout == MoeLayout::Masked && operand != Operand::Groups)
    buffer.planes = experts;
  if (int given = alignments[static_cast<size_t>(operand)])
    buffer.alignment = given;
  buffer.isConstant = constantWeights && isWeight(operand);
  return buffer;
}
