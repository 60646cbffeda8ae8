//===- Signature.cpp - The buffers that a launch takes --------------------===//

#include "qgemm/Formats/Signature.h"

#include <algorithm>
#include <numeric>
#include <tuple>

using namespace qgemm;
using std::to_string;

static constexpr int widestAccess = 16;

void Buffer::alignToRows() {
  alignment = static_cast<int>(
      std::gcd(columns.count * getByteWidth(type), int64_t{widestAccess}));
}

Extent Extent::perToken(int factor) const {
  if (!followsM())
    return *this;
  int64_t common = std::gcd(ofRows.size, factor);
  return {count * (factor / common), {ofRows.size / common, ofRows.origin}};
}

Buffer Buffer::perToken(int factor) const {
  Buffer buffer = *this;
  buffer.rows = rows.perToken(factor);
  buffer.columns = columns.perToken(factor);
  return buffer;
}

TensorShape::TensorShape(const Buffer &buffer, int64_t m) : type(buffer.type) {
  using enum Operand;
  if (buffer.isStack())
    sides.push_back(buffer.planes);
  auto add = [&](Extent extent) {
    sides.push_back(extent.followsM() && m == dynamicSide ? m : extent.get(m));
  };
  Operand role = getRole(buffer.operand);
  if (role != BGroupIndex && role != Bias && role != Groups)
    add(buffer.rows);
  if (role != ASums && role != OutSums)
    add(buffer.columns);
  if (role == Out && type == ElementType::U8) {
    type = ElementType::E2M1;
    sides.back() *= 2;
  }
}

Buffer qgemm::describeScales(Operand operand, const Scale &scale, Extent rows,
                             Extent columns, bool isPadded) {
  auto cut = [](Extent extent, BlockAxis blocks) {
    return extent.followsM() ? Extent{1, blocks}
                             : Extent{blocks.countBlocks(extent.count)};
  };
  const Blocking &blocking = scale.blocking;
  Buffer buffer{.operand = operand,
                .type = scale.type,
                .rows = cut(rows, blocking.rows),
                .columns = cut(columns, blocking.columns),
                .alignment = getByteWidth(scale.type),
                .blocking = blocking};
  if (blocking.columnMajor)
    std::swap(buffer.rows, buffer.columns);
  if (isPadded && blocking.columnMajor && blocking.rows.size == 1)
    buffer.alignment = widestAccess;
  return buffer;
}

const Buffer *Signature::find(Operand operand) const {
  auto found = std::ranges::lower_bound(buffers, operand, {}, &Buffer::operand);
  return found != buffers.end() && found->operand == operand ? &*found
                                                             : nullptr;
}

void Signature::add(const Buffer &buffer) {
  auto place =
      std::ranges::lower_bound(buffers, buffer.operand, {}, &Buffer::operand);
  if (place != buffers.end() && place->operand == buffer.operand)
    *place = buffer;
  else
    buffers.insert(place, buffer);
}

Operand Signature::findUnused(Operand role) const {
  int index = 0;
  while (find(withIndex(role, index)))
    ++index;
  return withIndex(role, index);
}

std::vector<Operand> Signature::getOperands() const {
  std::vector<Operand> operands(buffers.size());
  std::ranges::transform(buffers, operands.begin(), &Buffer::operand);
  return operands;
}

std::vector<Operand> Signature::getInputs() const {
  std::vector<Operand> operands = getOperands();
  std::erase_if(operands, isOutput);
  return operands;
}

std::vector<Operand> Signature::getOutputs() const {
  std::vector<Operand> operands = getOperands();
  std::erase_if(operands, [](Operand operand) { return !isOutput(operand); });
  return operands;
}

static Failure refuseExtent(const char *name, int64_t extent, int64_t least) {
  return refuse(std::string(name) + " is " + to_string(extent) +
                ", but must be from " + to_string(least) + " to " +
                to_string(maxExtent));
}

static Status checkElements(const char *name, int64_t elements) {
  if (elements <= maxOutputElements)
    return {};
  return refuse(std::string(name) + " is " + to_string(elements) +
                ", but the output may have at most " +
                to_string(maxOutputElements) + " elements");
}

Status qgemm::checkSizes(int64_t m, int64_t n, int64_t k) {
  for (auto [name, extent, least] :
       {std::tuple{"M", m, 0}, {"N", n, 1}, {"K", k, 1}})
    if (extent < least || extent > maxExtent)
      return refuseExtent(name, extent, least);
  return checkElements("M x N", m * n);
}

Status qgemm::checkSizes(const Signature &signature, int64_t m) {
  auto [experts, columns] = std::pair{signature.experts, signature.columns};
  if (Status status = checkSizes(m, columns, 1); status.failed())
    return status;
  if (experts < 1 || experts > maxExperts)
    return refuse("there are " + to_string(experts) +
                  " experts, but there must be from 1 to " +
                  to_string(maxExperts));
  if (m * signature.topK > maxExtent)
    return refuseExtent("M x top-k", m * signature.topK, 0);
  if (signature.moeLayout != MoeLayout::Masked)
    return checkElements("M x top-k x N", m * signature.topK * columns);
  if (m * experts > maxExtent)
    return refuseExtent("M x experts", m * experts, 0);
  return checkElements("M x N x experts", m * experts * columns);
}
