//===- Repack.cpp - Packing a weight, and unpacking it --------------------===//

#include "qgemm/Layout/Repack.h"

#include "ColumnOrder.h"
#include "IntegerWeight.h"
#include "Squares.h"
#include "qgemm/Layout/NamedLayouts.h"
#include "qgemm/Runtime/RefuseOperand.h"

#include <algorithm>
#include <cstring>

using namespace qgemm;
using std::to_string;

static bool isColumnMajor(const Problem &problem, Operand operand) {
  const Scale *scale = problem.getScale(operand);
  return scale && scale->blocking.columnMajor;
}

/// In bytes.
static int64_t getRowStride(const Problem &problem, Operand operand) {
  return problem.getPackedStride(operand, 1) *
         getByteWidth(problem.getStorage(operand, 1).type);
}

static size_t countBytes(const Problem &problem, Operand operand) {
  Storage storage = problem.getStorage(operand, 1);
  return (storage.rows - 1) * getRowStride(problem, operand) +
         storage.columns * getByteWidth(storage.type);
}

StoredMatrix qgemm::viewPlain(const Problem &problem, Operand operand,
                              std::span<const uint8_t> bytes) {
  ElementType type = problem.getStorage(operand, 1).type;
  BitLayout layout = BitLayout::getRowMajor(8 * getByteWidth(type),
                                            8 * getRowStride(problem, operand));
  layout.bits = getBitWidth(type);
  return {bytes, isColumnMajor(problem, operand) ? layout.transpose() : layout};
}

/// Copies what is not in squares to the storage that `problem` gives it.
static void copyMatrix(StoredMatrix source, const Problem &problem,
                       Operand operand, std::span<uint8_t> target) {
  if (isColumnMajor(problem, operand))
    source.layout = source.layout.transpose();
  Storage storage = problem.getStorage(operand, 1);
  source.copyTo(target, getRowStride(problem, operand), storage.rows,
                storage.columns);
}

/// Whether packing gives `operand` a column for each square.
static bool isRepeated(const Problem &problem, Operand operand) {
  const Scale *scale = problem.getScale(operand);
  return problem.b.groupCount != 0 && scale &&
         !scale->blocking.columns.isWhole();
}

/// Like `copyMatrix`, for a matrix that is made of some `columns` of `source`.
static void copyColumns(StoredMatrix source, std::span<const int32_t> columns,
                        const Problem &problem, Operand operand,
                        std::span<uint8_t> target) {
  Storage storage = problem.getStorage(operand, 1);
  int64_t rows =
      isColumnMajor(problem, operand) ? storage.columns : storage.rows;
  int element = getByteWidth(storage.type);
  int64_t stride = rows * element;
  std::vector<uint8_t> chosen(columns.size() * stride);
  source.layout = source.layout.transpose();
  for (size_t place = 0; place < columns.size(); ++place) {
    StoredMatrix line = source;
    line.layout.rows.first += columns[place];
    line.copyTo(std::span(chosen).subspan(place * stride), stride, 1, rows);
  }
  copyMatrix(
      {chosen, BitLayout::getRowMajor(8 * element, 8 * stride).transpose()},
      problem, operand, target);
}

static Status checkStored(const Problem &problem, Operand operand,
                          const StoredWeight &weight) {
  auto found = weight.find(operand);
  if (found == weight.end())
    return refuseOperand(operand, "is missing");
  const StoredMatrix &matrix = found->second;
  auto [type, rows, columns, planes] = problem.getStorage(operand, 1);
  if (isColumnMajor(problem, operand))
    std::swap(rows, columns);
  if (matrix.layout.bits != getBitWidth(type))
    return refuseOperand(operand, "has " + to_string(matrix.layout.bits) +
                                      "-bit elements, but must be " +
                                      std::string(getName(type)));
  if (operand == Operand::B && matrix.layout.wordBias != 0)
    return refuseOperand(operand, "has a word bias, which codes cannot have");
  if (!matrix.holds(rows, columns))
    return refuseOperand(operand, "has " + to_string(matrix.bytes.size()) +
                                      " bytes, too few for " + to_string(rows) +
                                      " x " + to_string(columns) + " elements");
  return {};
}

Status qgemm::checkGroupIndex(const Problem &problem,
                              const StoredMatrix &index) {
  Result<ColumnOrder> order = sortByGroup(problem, index);
  return order.failed() ? order.getFailure() : Status();
}

static SquareGrid getGrid(const Problem &problem, ColumnOrder order) {
  order.insert(order.begin(), problem.getColumnPadding(), gap);
  return {problem.getOrder(), problem.getWeightRows(), std::move(order),
          getRowStride(problem.getPacked(), Operand::B)};
}

static std::string getLayoutName(const Problem &problem) {
  return std::string(getPackedLayout(problem));
}

Result<PackedWeight> qgemm::packWeight(const Problem &problem,
                                       const StoredWeight &weight) {
  assert(problem.multiplies && !problem.packed);
  for (Operand operand : getWeightOperands(problem))
    if (Status status = checkStored(problem, operand, weight); status.failed())
      return status.getFailure();
  Result<ColumnOrder> order =
      problem.b.hasGroupIndex
          ? sortByGroup(problem, weight.at(Operand::BGroupIndex))
          : getStoredOrder(problem);
  if (order.failed())
    return order.getFailure();
  if (Status status = checkIntegerRange(problem, weight); status.failed())
    return status.getFailure();

  Problem target = problem.getPacked();
  PackedWeight packed{getLayoutName(problem), {}};
  for (Operand operand : getWeightOperands(target)) {
    std::vector<uint8_t> &buffer = packed.buffers[operand];
    buffer.resize(countBytes(target, operand));
    if (operand == Operand::B && problem.hasNarrowWeights())
      packSquares(getGrid(problem, *order), weight.at(operand), buffer);
    else if (operand == Operand::BSums)
      std::memcpy(buffer.data(), sumIntegerRows(problem, weight).data(),
                  buffer.size());
    else if (operand == Operand::BGroupIndex)
      std::memcpy(buffer.data(), order->data(), buffer.size());
    else if (isRepeated(problem, operand))
      copyColumns(weight.at(operand), findBlockGroups(problem, *order), target,
                  operand, buffer);
    else
      copyMatrix(weight.at(operand), target, operand, buffer);
  }
  return packed;
}

Result<PackedWeight> qgemm::packExperts(const Problem &problem,
                                        std::span<const StoredWeight> experts) {
  if (std::ssize(experts) != problem.experts)
    return refuse("there are " + to_string(experts.size()) + " weights for " +
                  to_string(problem.experts) + " experts");
  if (problem.grouping == Grouping::None)
    return packWeight(problem, experts.front());

  Problem target = problem.getPacked();
  PackedWeight stack{getLayoutName(problem), {}};
  for (size_t expert = 0; expert < experts.size(); ++expert) {
    Result<PackedWeight> packed = packWeight(problem, experts[expert]);
    if (packed.failed())
      return refuse("expert " + to_string(expert) + ": " +
                    packed.getFailure().message);
    for (const auto &[operand, plane] : packed->buffers) {
      size_t stride =
          target.getStorage(operand, 1).rows * getRowStride(target, operand);
      std::vector<uint8_t> &buffer = stack.buffers[operand];
      buffer.resize((experts.size() - 1) * stride + plane.size());
      std::ranges::copy(plane, &buffer[expert * stride]);
    }
  }
  return stack;
}

static Status checkPacked(const Problem &problem, const PackedWeight &packed) {
  if (packed.layout != getLayoutName(problem))
    return refuse("the weight is packed as '" + packed.layout +
                  "', but only '" + getLayoutName(problem) +
                  "' fits this problem");
  for (Operand operand : getWeightOperands(problem.getPacked())) {
    auto found = packed.buffers.find(operand);
    if (found == packed.buffers.end())
      return refuseOperand(operand, "is missing");
    if (size_t needed = countBytes(problem.getPacked(), operand);
        found->second.size() != needed)
      return refuseOperand(operand, "has " + to_string(found->second.size()) +
                                        " bytes, but packs to " +
                                        to_string(needed));
  }
  return {};
}

/// The first packed block of each uneven group.
static std::vector<int32_t> findFirstBlocks(const Problem &problem,
                                            const ColumnOrder &order) {
  std::vector<int32_t> groups = findBlockGroups(problem, order);
  std::vector<int32_t> firsts(problem.b.groupCount);
  for (size_t block = groups.size(); block-- > 0;)
    firsts[groups[block]] = static_cast<int32_t>(block);
  return firsts;
}

Result<WeightBuffers> qgemm::unpackWeight(const Problem &problem,
                                          const PackedWeight &packed) {
  assert(problem.multiplies && !problem.packed);
  if (Status status = checkPacked(problem, packed); status.failed())
    return status.getFailure();
  Result<ColumnOrder> order =
      problem.b.hasGroupIndex
          ? readOrder(problem, packed.buffers.at(Operand::BGroupIndex))
          : getStoredOrder(problem);
  if (order.failed())
    return order.getFailure();

  WeightBuffers plain;
  for (Operand operand : getWeightOperands(problem)) {
    const std::vector<uint8_t> &source = packed.buffers.at(operand);
    std::vector<uint8_t> &buffer = plain[operand];
    buffer.resize(countBytes(problem, operand));
    if (operand == Operand::B && problem.hasNarrowWeights())
      unpackSquares(getGrid(problem, *order), source, buffer,
                    getRowStride(problem, operand));
    else if (operand == Operand::BGroupIndex)
      std::memcpy(buffer.data(), findColumnGroups(problem, *order).data(),
                  buffer.size());
    else if (isRepeated(problem, operand))
      copyColumns(viewPlain(problem.getPacked(), operand, source),
                  findFirstBlocks(problem, *order), problem, operand, buffer);
    else
      copyMatrix(viewPlain(problem.getPacked(), operand, source), problem,
                 operand, buffer);
  }
  return plain;
}
