//===- Blocking.h - Which values share a scale ------------------*- C++ -*-===//

#ifndef QGEMM_FORMATS_BLOCKING_H
#define QGEMM_FORMATS_BLOCKING_H

#include "qgemm/Base/ElementType.h"

namespace qgemm {

/// How one axis of a matrix is cut into blocks that share a scale.
struct BlockAxis {
  /// The `size` of a block that spans the axis.
  static constexpr int64_t whole = 0;

  int64_t size = whole;
  /// How far into its first block the matrix begins, as in a shard that was
  /// cut from a larger matrix.
  int64_t origin = 0;

  bool isWhole() const { return size == whole; }
  int64_t getBlock(int64_t index) const {
    return isWhole() ? 0 : (origin + index) / size;
  }
  int64_t countBlocks(int64_t extent) const {
    return isWhole() ? 1 : (origin + extent + size - 1) / size;
  }
  bool operator==(const BlockAxis &) const = default;
};

struct Blocking {
  BlockAxis rows;
  BlockAxis columns;
  /// The scales are stored [column block, row block].
  bool columnMajor = false;

  bool operator==(const Blocking &) const = default;
};

/// One value for each block: a scale, a zero point or an offset.
struct Scale {
  ElementType type = ElementType::F32;
  Blocking blocking;

  bool operator==(const Scale &) const = default;
};

} // namespace qgemm

#endif // QGEMM_FORMATS_BLOCKING_H
