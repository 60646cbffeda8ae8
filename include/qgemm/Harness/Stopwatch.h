//===- Stopwatch.h - Timing a kernel as a model would run it ----*- C++ -*-===//
//
// In a model each layer's weights come from memory, while its activations were
// just written and may be in L2. So the launches take turns through copies of
// the weights that together outsize L2, and share the other buffers. They are
// dependent launches in one graph, which leaves the host out of the time.
// A sequence with no GEMM has no weights, and takes turns through its input.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_HARNESS_STOPWATCH_H
#define QGEMM_HARNESS_STOPWATCH_H

#include "qgemm/Harness/DeviceOperands.h"

#include <chrono>

namespace qgemm {

class GpuGraph;

class Stopwatch {
public:
  struct Effort {
    /// A pause before the replays, so that earlier work does not hold the card
    /// at its power limit.
    std::chrono::milliseconds idle;
    int replays;
  };
  static constexpr Effort thorough{std::chrono::milliseconds(50), 7};
  static constexpr Effort quick{std::chrono::milliseconds(5), 3};

  /// Seconds for each launch, at three percentiles of the replays.
  struct Spread {
    double median;
    double p20;
    double p80;
  };

  static constexpr int64_t rotationBytes = int64_t{128} << 20;
  static constexpr int64_t maxCopies = 1024;
  /// Copies take the room of their dead rows and idle experts too.
  static constexpr int64_t maxCopiedBytes = int64_t{16} << 30;

  /// Copies the weights. `operands` is on a card, and has at least one row.
  static llvm::Expected<Stopwatch> create(const DeviceOperands &operands) {
    return create(llvm::ArrayRef<const DeviceOperands *>{&operands});
  }
  /// The same for kernels that run one after another.
  static llvm::Expected<Stopwatch>
  create(llvm::ArrayRef<const DeviceOperands *> steps);

  /// Keeps the copies of a lone GEMM's weights, and takes all else from
  /// `batch`.
  void setBatch(const DeviceOperands &batch);

  /// The seconds that a launch takes, in the median replay.
  llvm::Expected<double> time(DeviceKernel &kernel, Effort effort) const {
    return time(llvm::ArrayRef<DeviceKernel *>{&kernel}, effort);
  }
  /// The seconds that all the steps take, with a kernel for each.
  llvm::Expected<double> time(llvm::ArrayRef<DeviceKernel *> kernels,
                              Effort effort) const;
  /// The same with its spread. `Ordering::Full` turns dependent launch off.
  llvm::Expected<Spread> sample(llvm::ArrayRef<DeviceKernel *> kernels,
                                Effort effort,
                                Ordering ordering = Ordering::Dependent) const;

  /// False for weights so small that all their copies may stay in L2.
  bool hasColdWeights() const { return cold; }

private:
  Stopwatch() = default;
  llvm::Expected<GpuGraph> capture(llvm::ArrayRef<DeviceKernel *> kernels,
                                   int64_t rounds, Ordering ordering) const;
  /// Gives each turn but the first a copy of an operand of step `index`.
  llvm::Error rotate(const DeviceOperands &step, size_t index, Operand operand);

  Gpu *gpu = nullptr;
  std::vector<DeviceBuffer> copies;
  /// One turn for each copy, with a launch for each step.
  std::vector<std::vector<LaunchArguments>> round;
  bool cold = false;
};

/// What a time means for a kernel on a card.
struct Throughput {
  /// `operands` is on a card.
  Throughput(const DeviceOperands &operands, double seconds);

  double flopsPerSecond;
  /// Counting each operand's live bytes once.
  double bytesPerSecond;
  /// The larger of the two, each as a share of the card's peak.
  double shareOfLimit;
  bool memoryBound;
};

} // namespace qgemm

#endif // QGEMM_HARNESS_STOPWATCH_H
