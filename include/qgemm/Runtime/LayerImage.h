//===- LayerImage.h - A layer's kernels, ready to load ----------*- C++ -*-===//

#ifndef QGEMM_RUNTIME_LAYERIMAGE_H
#define QGEMM_RUNTIME_LAYERIMAGE_H

#include "qgemm/Formats/Computation.h"
#include "qgemm/Runtime/KernelInfo.h"

#include <algorithm>

namespace qgemm {

/// Ascending, up to `maxExtent`. Each has the most rows that it takes, and the
/// index of its kernel, or `noKernel`.
using RowRanges = std::vector<std::pair<int64_t, size_t>>;
inline constexpr size_t noKernel = UINT32_MAX;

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

/// One launch of a layer. Where an epilogue is faster apart at some M, steps
/// stand in for each other, and have no kernel at the other's M.
struct LayerStep {
  /// The layer's operand or temporary for each of the kernels' own.
  std::vector<std::pair<Operand, Operand>> bindings;
  /// By the least M that they take. The last may take none, and only stand in
  /// for those whose clusters do not fit.
  std::vector<KernelImage> kernels;
  RowRanges ranges;
  /// The kernels' M, by which `ranges` go, is so many times the layer's.
  int rowsPerToken = 1;
};

struct LayerImage {
  std::string arch;
  Computation computation;
  /// For each GEMM, the name of the order that its kernels read the weight in.
  std::vector<std::string> layouts;
  /// What steps leave for each other. Their role is `Workspace`, from index 1.
  std::vector<Buffer> temporaries;
  /// In the order in which they run.
  std::vector<LayerStep> steps;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_LAYERIMAGE_H
