//===- LiveRows.cpp - The rows that count ---------------------------------===//

#include "qgemm/Reference/LiveRows.h"

#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace qgemm;

void qgemm::appendRange(std::vector<ByteRange> &ranges, ByteRange range) {
  // A copy's fixed cost is that of about this many bytes.
  constexpr int64_t cheapGap = int64_t{128} << 10;
  if (ranges.empty() ||
      range.first > ranges.back().first + ranges.back().size + cheapGap)
    ranges.push_back(range);
  else
    ranges.back().size = range.first + range.size - ranges.back().first;
}

LiveRows::LiveRows(const Operands &operands)
    : signature(operands.hasGemm()
                    ? packSignature(operands.signature, {&operands.gemm, 1})
                    : operands.signature),
      m(operands.m) {
  auto add = [&](int64_t expert, int64_t first, int64_t count) {
    if (count <= 0)
      return;
    if (!spans.empty() && spans.back().expert == expert &&
        spans.back().first + spans.back().count == first)
      spans.back().count += count;
    else
      spans.push_back({expert, first, count});
  };
  auto getGroup = [&](int64_t index) {
    return static_cast<int64_t>(operands[Operand::Groups].get(0, index));
  };
  switch (signature.moeLayout) {
  case MoeLayout::None:
    add(0, 0, m);
    break;
  case MoeLayout::Masked:
    for (int64_t expert : seq(signature.experts))
      add(expert, expert * m, std::min(getGroup(expert), m));
    break;
  case MoeLayout::Ragged:
    for (int64_t first = 0, expert = 0; expert < signature.experts; ++expert) {
      int64_t count = std::clamp<int64_t>(getGroup(expert), 0, m - first);
      add(expert, first, count);
      first += count;
    }
    break;
  case MoeLayout::Contiguous:
    for (int64_t row : seq(m))
      if (int64_t expert = getGroup(row - row % expertRowAlignment);
          expert >= 0 && expert < signature.experts && getGroup(row) == expert)
        add(expert, row, 1);
    break;
  }
}

int64_t LiveRows::count() const {
  return sum_of(map_range(spans, [](const Span &span) { return span.count; }));
}

const LiveRows::Span *LiveRows::find(int64_t row) const {
  auto span = partition_point(
      spans, [&](const Span &each) { return each.first + each.count <= row; });
  return span != spans.end() && span->first <= row ? &*span : nullptr;
}

bool LiveRows::usesExpert(int64_t expert) const {
  return any_of(spans, [&](const Span &span) { return span.expert == expert; });
}

int64_t LiveRows::countInPlane(int64_t plane) const {
  assert(signature.moeLayout != MoeLayout::Contiguous);
  const Span *span = find(plane * m);
  return span ? span->count : 0;
}

std::vector<ByteRange> LiveRows::getHeldBytes(Operand operand) const {
  DenseStrides layout(signature[operand], m);
  if (layout.getBytes() == 0)
    return {};
  if (isWeight(operand) || !signature[operand].isStack())
    return {{0, layout.getBytes()}};

  std::vector<ByteRange> ranges;
  for (int64_t plane : seq(layout.planes)) {
    // Whichever way an operand lies, that of fewer rows is a corner of it.
    Storage held = signature[operand].getStorage(
        std::min(m, countInPlane(plane) + margin));
    for (int64_t row : seq(held.rows))
      appendRange(ranges, {(plane * layout.rows + row) * layout.rowStride,
                           held.columns * getByteWidth(held.type)});
  }
  return ranges;
}

int64_t LiveRows::countLiveBytes(Operand operand) const {
  auto countBytes = [&](int64_t rows) {
    Storage storage = signature[operand].getStorage(rows);
    return storage.rows * storage.columns * getByteWidth(storage.type);
  };
  if (!signature[operand].isStack())
    return countBytes(count());
  int64_t bytes = 0;
  for (int64_t expert : seq(signature.experts))
    if (usesExpert(expert))
      bytes += countBytes(isWeight(operand) ? m : countInPlane(expert));
  return bytes;
}

int64_t LiveRows::countLiveBytes() const {
  int64_t bytes = 0;
  for (Operand operand : signature.getOperands())
    if (operand != Operand::Workspace)
      bytes += countLiveBytes(operand);
  return bytes;
}
