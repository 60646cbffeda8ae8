//===- PackedTiles.h - Codes to and from FragmentOrder ----------*- C++ -*-===//

#ifndef QGEMM_LIB_LAYOUT_PACKEDTILES_H
#define QGEMM_LIB_LAYOUT_PACKEDTILES_H

#include "ColumnOrder.h"
#include "qgemm/Formats/FragmentOrder.h"
#include "qgemm/Layout/BitLayout.h"

namespace qgemm {

/// Which codes a packed weight holds.
struct SquareGrid {
  /// Its codes are narrower than its units.
  FragmentOrder order;
  int64_t rows;
  /// A gap has zero bits.
  ColumnOrder columns;
  /// In bytes, from one row of squares to the next.
  int64_t stride;
};

/// Writes every byte of `packed`. A large weight takes several threads.
void packSquares(const SquareGrid &grid, const StoredMatrix &codes,
                 std::span<uint8_t> packed);

/// Gives each code a byte, in rows that are `rowStride` apart.
void unpackSquares(const SquareGrid &grid, std::span<const uint8_t> packed,
                   std::span<uint8_t> codes, int64_t rowStride);

} // namespace qgemm

#endif // QGEMM_LIB_LAYOUT_PACKEDTILES_H
