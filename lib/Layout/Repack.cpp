//===- Repack.cpp - Packing a weight, and unpacking it --------------------===//

#include "qgemm/Layout/Repack.h"

#include "IntegerWeight.h"
#include "Squares.h"
#include "qgemm/Layout/NamedLayouts.h"

#include <algorithm>
#include <cstring>
#include <numeric>

using namespace qgemm;
using std::to_string;

/// The column that each packed one comes from.
using ColumnOrder = std::vector<int32_t>;

static Failure refuseOperand(Operand operand, const std::string &reason) {
  return refuse("operand '" + std::string(getName(operand)) + "' " + reason);
}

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

static ColumnOrder getStoredOrder(const Problem &problem) {
  ColumnOrder order(problem.getWeightColumns());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

static BlockAxis getGroups(const Problem &problem) {
  return problem.b.scale.value_or(Scale{}).blocking.columns;
}

static Result<ColumnOrder> sortByGroup(const Problem &problem,
                                       const StoredMatrix &index) {
  int64_t columns = problem.getWeightColumns();
  BlockAxis axis = getGroups(problem);
  int64_t count = axis.countBlocks(columns);
  std::vector<int32_t> groups;
  std::vector<int64_t> sizes(count);
  std::vector<int64_t> neededSizes(count);
  for (int64_t column = 0; column < columns; ++column) {
    auto group =
        static_cast<int32_t>(index.read(index.layout.columns.locate(column)));
    if (group < 0 || group >= count)
      return refuseOperand(Operand::BGroupIndex,
                           "puts column " + to_string(column) + " in group " +
                               to_string(group) + ", but groups are 0 to " +
                               to_string(count - 1));
    groups.push_back(group);
    ++sizes[group];
    ++neededSizes[axis.getBlock(column)];
  }
  for (int64_t group = 0; group < count; ++group)
    if (sizes[group] != neededSizes[group])
      return refuseOperand(Operand::BGroupIndex,
                           "gives group " + to_string(group) + " a size of " +
                               to_string(sizes[group]) + ", but it must be " +
                               to_string(neededSizes[group]));

  ColumnOrder order = getStoredOrder(problem);
  std::ranges::sort(order, {}, [&](int32_t column) {
    return std::pair(groups[column], column);
  });
  return order;
}

Status qgemm::checkGroupIndex(const Problem &problem,
                              const StoredMatrix &index) {
  Result<ColumnOrder> order = sortByGroup(problem, index);
  return order.failed() ? order.getFailure() : Status();
}

static SquareGrid getGrid(const Problem &problem, const ColumnOrder &order) {
  return {problem.getOrder(), problem.getWeightRows(),
          problem.getColumnPadding(), order,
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

static Result<ColumnOrder> readOrder(const Problem &problem,
                                     const PackedWeight &packed) {
  ColumnOrder stored = getStoredOrder(problem);
  if (!problem.b.hasGroupIndex)
    return stored;
  const std::vector<uint8_t> &bytes = packed.buffers.at(Operand::BGroupIndex);
  ColumnOrder order(stored.size());
  std::memcpy(order.data(), bytes.data(), bytes.size());
  ColumnOrder sorted = order;
  std::ranges::sort(sorted);
  if (sorted != stored)
    return refuseOperand(Operand::BGroupIndex,
                         "does not name each column exactly once");
  return order;
}

static void writeGroupIndex(const Problem &problem, const ColumnOrder &order,
                            std::span<uint8_t> target) {
  BlockAxis axis = getGroups(problem);
  for (int64_t position = 0; position < std::ssize(order); ++position) {
    auto group = static_cast<int32_t>(axis.getBlock(position));
    std::memcpy(&target[order[position] * sizeof(group)], &group,
                sizeof(group));
  }
}

Result<WeightBuffers> qgemm::unpackWeight(const Problem &problem,
                                          const PackedWeight &packed) {
  assert(problem.multiplies && !problem.packed);
  if (Status status = checkPacked(problem, packed); status.failed())
    return status.getFailure();
  Result<ColumnOrder> order = readOrder(problem, packed);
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
      writeGroupIndex(problem, *order, buffer);
    else
      copyMatrix(viewPlain(problem.getPacked(), operand, source), problem,
                 operand, buffer);
  }
  return plain;
}
