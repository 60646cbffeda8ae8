//===- KernelInfo.h - How to launch a compiled kernel -----------*- C++ -*-===//
//
// The whole contract between the compiler and whatever runs its kernels.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_KERNELINFO_H
#define QGEMM_RUNTIME_KERNELINFO_H

#include "qgemm/Formats/Signature.h"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace qgemm {

/// One parameter of a kernel's entry point.
struct KernelParameter {
  enum class Kind : uint8_t {
    /// M, as an i32.
    Rows,
    /// The operand's address, as an i64.
    Address,
    /// The operand's row stride in bytes, as an i64.
    RowStride,
    /// Likewise its plane stride.
    PlaneStride,
    /// A tiled tensor map of the operand's storage, passed by value. It is 3-D
    /// if the operand is a stack.
    TensorMap,
    /// The address of the launch's scratch space, as an i64.
    Scratch,
    /// A tensor map of a matrix, for stores that end at any row. See
    /// `clippedMapRows`.
    ClippedMap,
    /// A tensor map whose box has only the rows that the matrix's last one has.
    TailMap,
    /// The nanoseconds in which DRAM gives tiles 1 MiB of weights, as an i32.
    DramPace,
    /// 1 if the next kernel may start at once, or else 0, as an i32.
    Bridges,
    /// 1 if even constants must wait for the previous kernel, or else 0, as an
    /// i32.
    Guarded,
  };

  Kind kind = Kind::Rows;
  Operand operand = Operand::A;
  /// For a tensor map: the box in elements, and the swizzle width in bytes
  /// (0, 32, 64 or 128).
  int boxRows = 0;
  int boxColumns = 0;
  int swizzle = 0;
};

struct KernelInfo {
  std::string name;
  /// With the weight packed.
  Signature signature;
  /// Those of the output that work items cover.
  int64_t columns = 1;
  std::vector<KernelParameter> parameters;

  int threads = 0;
  int sharedBytes = 0;
  /// Blocks in a cluster. The grid is one-dimensional.
  int clusterSize = 1;
  /// A cluster's work item is this many rows and columns of the output.
  int workRows = 0;
  int workColumns = 0;
  /// A persistent kernel loops over the work items, so any number of clusters
  /// is correct. Otherwise it needs one cluster for each item.
  bool persistent = true;
  /// How many blocks of a persistent kernel to run on each SM.
  int blocksPerSm = 1;
  /// It waits for the previous kernel itself, so it may be launched beside it.
  bool overlaps = true;
  /// It gives each item of a last wave to two clusters, if there are enough.
  bool halves = false;
  /// So many items in a row go down M and read the same weights. A launch may
  /// put their blocks in a cluster.
  int band = 1;
  /// The clusters that share each work item. If they must meet, it is in
  /// scratch space, where an item takes `scratchBytes`.
  int splits = 1;
  int scratchBytes = 0;

  /// A kernel of the same module to launch first, with the same operands.
  std::shared_ptr<const KernelInfo> prologue = nullptr;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_KERNELINFO_H
