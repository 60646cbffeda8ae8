//===- ColumnOrder.h - Where packing puts each column -----------*- C++ -*-===//
//
// Problems here are not packed.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_COLUMNORDER_H
#define QGEMM_LAYOUT_COLUMNORDER_H

#include "qgemm/Formats/Problem.h"
#include "qgemm/Layout/BitLayout.h"
#include "qgemm/Runtime/Result.h"

namespace qgemm {

/// The column that each packed one comes from, or `gap`.
using ColumnOrder = std::vector<int32_t>;
inline constexpr int32_t gap = -1;

ColumnOrder getStoredOrder(const Problem &problem);

/// Refuses an index that does not give the problem's groups their sizes.
Result<ColumnOrder> sortByGroup(const Problem &problem,
                                const StoredMatrix &index);

/// Refuses a packed index that no weight could have.
Result<ColumnOrder> readOrder(const Problem &problem,
                              std::span<const uint8_t> packed);

/// The inverse of `sortByGroup`: each stored column's group.
std::vector<int32_t> findColumnGroups(const Problem &problem,
                                      const ColumnOrder &order);

/// The group that each of the packed weight's blocks is a part of.
std::vector<int32_t> findBlockGroups(const Problem &problem,
                                     const ColumnOrder &order);

} // namespace qgemm

#endif // QGEMM_LAYOUT_COLUMNORDER_H
