//===- Quantization.cpp - How values become codes and scales --------------===//

#include "qgemm/Formats/Quantization.h"

using namespace qgemm;

Buffer Quantization::describe(Operand role, int64_t columns) const {
  constexpr Extent rows = Extent::perRow();
  if (role == Operand::GivenScale)
    return {role,
            ElementType::F32,
            takesLargest ? rows : Extent{1},
            {hasZero ? 2 : 1},
            0,
            sizeof(float)};
  if (role == Operand::OutZero)
    return {role, ElementType::I32, rows, {1}, 0, sizeof(int32_t)};
  if (role == Operand::OutSums) {
    ElementType type = sums.value_or(ElementType::F32);
    return {role, type, rows, {1}, 0, getByteWidth(type)};
  }
  if (role == Operand::Out) {
    bool inPairs = codes == ElementType::E2M1;
    Buffer buffer{role,
                  inPairs ? ElementType::U8 : codes,
                  rows,
                  {inPairs ? columns / 2 : columns}};
    buffer.alignToRows();
    return buffer;
  }

  Scale scales = scale.value_or(Scale());
  Buffer buffer =
      describeScales(role, scales, rows, {columns}, /*isPadded=*/true);
  if (layout == ScaleLayout::Plain)
    return buffer;
  int64_t words = (scales.blocking.columns.countBlocks(columns) + 3) / 4;
  buffer.layout = layout;
  buffer.alignment = 16;
  if (layout == ScaleLayout::Packed) {
    buffer.type = ElementType::I32;
    buffer.rows = {words};
    buffer.columns = rows;
  } else {
    buffer.rows = {1, {128}};
    buffer.columns = {words * 512};
  }
  return buffer;
}
