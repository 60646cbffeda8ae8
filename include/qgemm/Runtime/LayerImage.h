//===- LayerImage.h - A layer's kernels, ready to load ----------*- C++ -*-===//

#ifndef QGEMM_RUNTIME_LAYERIMAGE_H
#define QGEMM_RUNTIME_LAYERIMAGE_H

#include "qgemm/Runtime/KernelInfo.h"

#include <algorithm>

namespace qgemm {

/// Ascending, up to `maxExtent`. Each has the most rows that it takes, and the
/// index of its kernel.
using RowRanges = std::vector<std::pair<int64_t, size_t>>;

inline size_t findKernel(const RowRanges &ranges, int64_t m) {
  return std::ranges::lower_bound(ranges, std::min(m, maxExtent), {},
                                  &RowRanges::value_type::first)
      ->second;
}

struct KernelImage {
  KernelInfo info;
  /// Empty if no assembler made one.
  std::string cubin{};
  /// The cubin runs on this compute capability, and on later minor ones.
  int capability = 0;
  /// For a card or a driver that the cubin does not suit. A bundle may lack it.
  std::string ptx{};
};

struct LayerImage {
  std::string arch;
  /// Not `packed`.
  Problem problem;
  /// The name of the order that the kernels read the weight in.
  std::string layout;
  /// By the least M that they take. The last may take none, and only stand in
  /// for those whose clusters do not fit.
  std::vector<KernelImage> kernels;
  RowRanges ranges;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_LAYERIMAGE_H
