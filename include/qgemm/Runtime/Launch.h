//===- Launch.h - A launch, whatever device runs it -------------*- C++ -*-===//
//
// Checks a caller's buffers against what a kernel was compiled for, and turns
// them into parameter values and a grid.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_LAUNCH_H
#define QGEMM_RUNTIME_LAUNCH_H

#include "qgemm/Base/Result.h"
#include "qgemm/Runtime/KernelInfo.h"

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

namespace qgemm {

/// Where an operand's `Storage` lies in device memory.
struct OperandView {
  uint64_t address = 0;
  /// In bytes. Ignored when there is one row.
  int64_t rowStride = 0;
  /// In bytes, from one expert to the next. Ignored when there is one plane.
  int64_t planeStride = 0;
};

struct LaunchArguments {
  int64_t m = 0;
  std::vector<std::pair<Operand, OperandView>> operands{};
  /// `countScratchBytes` of memory, aligned to 16 bytes, whose counters were
  /// zeroed once. Launches that may run together need one each.
  uint64_t scratch = 0;

  OperandView &operator[](Operand operand) {
    // A reference must outlive the next call, as in `a[x] = a[y]`.
    operands.reserve(maxKernelOperands);
    for (auto &[known, view] : operands)
      if (known == operand)
        return view;
    return operands.emplace_back(operand, OperandView()).second;
  }
  /// Null for one that was not given.
  OperandView operator[](Operand operand) const {
    for (const auto &[known, view] : operands)
      if (known == operand)
        return view;
    return {};
  }
};

/// When a kernel may start.
enum class Ordering : uint8_t {
  /// After all earlier work.
  Full,
  /// While the previous kernel still runs (programmatic dependent launch), but
  /// it reads nothing until that has ended.
  Guarded,
  /// Likewise, but it reads its constant operands at once.
  Dependent,
  /// Likewise, and the next kernel may start as early.
  Bridging,
};

/// A tiled tensor map. Loads outside the matrix give zeros, and stores
/// outside it are dropped.
struct TensorMap {
  uint64_t address = 0;
  int elementBytes = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  /// In bytes.
  int64_t rowStride = 0;
  int boxRows = 0;
  int boxColumns = 0;
  /// The swizzle width in bytes: 0, 32, 64 or 128.
  int swizzle = 0;
  /// Zero in a 2-D map. In a 3-D one, a box lies in one plane.
  int64_t planes = 0;
  int64_t planeStride = 0;
  /// The rows below the box that the kernel has room for, and does not load.
  int skippedRows = 0;

  bool operator==(const TensorMap &) const = default;
};

using ParameterValue = std::variant<int32_t, int64_t, TensorMap>;

struct Launch {
  /// One for each of the kernel's parameters.
  std::vector<ParameterValue> parameters;
  /// A multiple of the cluster size. Zero, with no parameters, when M is zero.
  int32_t blocks = 0;
};

/// Returns `view`, with strides that suit any kernel where there is only one
/// row or plane. Refuses one that does not suit `buffer`.
Result<OperandView> checkView(const Buffer &buffer, int64_t m,
                              OperandView view);

/// Zero for a kernel that needs no scratch space. `m` is within the limits.
int64_t countScratchBytes(const KernelInfo &kernel, int64_t m);

/// Whether a launch starts while the previous kernel runs.
bool startsEarly(const KernelInfo &kernel, Ordering ordering);

/// Whether a launch lets the next one start before the previous has ended.
bool bridges(const KernelInfo &kernel, int64_t m, Ordering ordering);

/// How many clusters of each size a device runs at once. Zero if it has none.
using ResidentClusters = std::array<int, 5>;

/// The size of clusters in which to launch `blocks` of a kernel that needs
/// none. A cluster lies in one GPC, whose SMs' reads of the same weights merge
/// on their way to L2.
int chooseClusterSize(const KernelInfo &kernel, int64_t m, int blocks,
                      const ResidentClusters &resident);

/// `residentClusters` is how many of the kernel's clusters the device runs at
/// once, with one block on each SM. Without the peak rate of its memory, loads
/// are not paced.
Result<Launch> describeLaunch(const KernelInfo &kernel,
                              const LaunchArguments &arguments,
                              int residentClusters,
                              double memoryBytesPerSecond = 0,
                              Ordering ordering = Ordering::Full);

} // namespace qgemm

#endif // QGEMM_RUNTIME_LAUNCH_H
