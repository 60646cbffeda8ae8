//===- ColumnOrder.cpp - Where packing puts each column -------------------===//

#include "ColumnOrder.h"

#include "qgemm/Formats/Operand.h"

#include <algorithm>
#include <cstring>
#include <numeric>

using namespace qgemm;
using std::to_string;

static BlockAxis getGroups(const GemmSpec &gemm) {
  return gemm.b.scale.value_or(Scale{}).blocking.columns;
}

ColumnOrder qgemm::getStoredOrder(const GemmSpec &gemm) {
  ColumnOrder order(gemm.getWeightColumns());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Result<ColumnOrder> qgemm::sortByGroup(const GemmSpec &gemm,
                                       const StoredMatrix &index) {
  int64_t columns = gemm.getWeightColumns();
  BlockAxis axis = getGroups(gemm);
  bool isUneven = gemm.b.groupCount != 0;
  int64_t count = isUneven ? gemm.b.groupCount : axis.countBlocks(columns);
  std::vector<ColumnOrder> members(count);
  for (int32_t column = 0; column < columns; ++column) {
    auto group =
        static_cast<int32_t>(index.read(index.layout.columns.locate(column)));
    if (group < 0 || group >= count)
      return refuseOperand(Operand::BGroupIndex,
                           "puts column " + to_string(column) + " in group " +
                               to_string(group) + ", but groups are 0 to " +
                               to_string(count - 1));
    members[group].push_back(column);
  }

  ColumnOrder order;
  for (int64_t group = 0; group < count; ++group) {
    ColumnOrder &own = members[group];
    int64_t size = std::ssize(own);
    int64_t end =
        axis.isWhole()
            ? columns
            : std::min(columns, (group + 1) * axis.size - axis.origin);
    if (isUneven)
      own.resize((size / FragmentOrder::side + 1) * FragmentOrder::side, gap);
    else if (int64_t needed = end - std::ssize(order); size != needed)
      return refuseOperand(Operand::BGroupIndex,
                           "gives group " + to_string(group) + " a size of " +
                               to_string(size) + ", but it must be " +
                               to_string(needed));
    order.insert(order.end(), own.begin(), own.end());
  }
  order.resize(gemm.getPacked().getWeightColumns(), gap);
  return order;
}

Result<ColumnOrder> qgemm::readOrder(const GemmSpec &gemm,
                                     std::span<const uint8_t> packed) {
  ColumnOrder order(packed.size() / sizeof(int32_t));
  std::memcpy(order.data(), packed.data(), packed.size());
  ColumnOrder named = order;
  std::erase(named, gap);
  std::ranges::sort(named);
  if (named != getStoredOrder(gemm))
    return refuseOperand(Operand::BGroupIndex,
                         "does not name each column exactly once");
  for (size_t place = 1; place < order.size(); ++place)
    if (order[place - 1] == gap && order[place] != gap &&
        place % FragmentOrder::side != 0)
      return refuseOperand(Operand::BGroupIndex, "has a gap inside a group");
  return order;
}

std::vector<int32_t> qgemm::findBlockGroups(const GemmSpec &gemm,
                                            const ColumnOrder &order) {
  BlockAxis blocks = getGroups(gemm.getPacked());
  std::vector<int32_t> groups(blocks.countBlocks(std::ssize(order)));
  if (gemm.b.groupCount == 0) {
    std::iota(groups.begin(), groups.end(), 0);
    return groups;
  }
  for (size_t block = 1; block < groups.size(); ++block) {
    auto before =
        std::span(order).subspan((block - 1) * blocks.size, blocks.size);
    bool isNew = std::ranges::count(before, gap) > 0 &&
                 groups[block - 1] + 1 < gemm.b.groupCount;
    groups[block] = groups[block - 1] + (isNew ? 1 : 0);
  }
  return groups;
}

std::vector<int32_t> qgemm::findColumnGroups(const GemmSpec &gemm,
                                             const ColumnOrder &order) {
  BlockAxis blocks = getGroups(gemm.getPacked());
  std::vector<int32_t> ofBlocks = findBlockGroups(gemm, order);
  std::vector<int32_t> groups(gemm.getWeightColumns());
  for (int64_t place = 0; place < std::ssize(order); ++place)
    if (order[place] != gap)
      groups[order[place]] = ofBlocks[blocks.getBlock(place)];
  return groups;
}
