//===- ColumnOrder.h - Where packing puts each column -----------*- C++ -*-===//
//
// GEMMs here are not packed.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_COLUMNORDER_H
#define QGEMM_LAYOUT_COLUMNORDER_H

#include "qgemm/Base/Result.h"
#include "qgemm/Formats/GemmSpec.h"
#include "qgemm/Layout/BitLayout.h"

namespace qgemm {

/// The column that each packed one comes from, or `gap`.
using ColumnOrder = std::vector<int32_t>;
inline constexpr int32_t gap = -1;

ColumnOrder getStoredOrder(const GemmSpec &gemm);

/// Refuses an index that does not give the GEMM's groups their sizes.
Result<ColumnOrder> sortByGroup(const GemmSpec &gemm,
                                const StoredMatrix &index);

/// Refuses a packed index that no weight could have.
Result<ColumnOrder> readOrder(const GemmSpec &gemm,
                              std::span<const uint8_t> packed);

/// The inverse of `sortByGroup`: each stored column's group.
std::vector<int32_t> findColumnGroups(const GemmSpec &gemm,
                                      const ColumnOrder &order);

/// The group that each of the packed weight's blocks is a part of.
std::vector<int32_t> findBlockGroups(const GemmSpec &gemm,
                                     const ColumnOrder &order);

} // namespace qgemm

#endif // QGEMM_LAYOUT_COLUMNORDER_H
