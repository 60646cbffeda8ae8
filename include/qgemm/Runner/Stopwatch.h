//===- Stopwatch.h - Timing a kernel as a model would run it ----*- C++ -*-===//
//
// In a model each layer's weights come from memory, while its activations were
// just written and may be in L2. So the launches take turns through copies of
// the weights that together outsize L2, and share the other buffers. They are
// dependent launches in one graph, which leaves the host out of the time.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNNER_STOPWATCH_H
#define QGEMM_RUNNER_STOPWATCH_H

#include "qgemm/Runner/DeviceOperands.h"

#include <chrono>

namespace qgemm {

class GpuGraph;
struct GpuProperties;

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

  static constexpr int64_t rotationBytes = int64_t{128} << 20;
  static constexpr int64_t maxCopies = 1024;

  /// Copies the weights. `operands` is on a card, and has at least one row.
  static llvm::Expected<Stopwatch> create(const DeviceOperands &operands);

  /// The seconds that a launch takes, in the median replay.
  llvm::Expected<double> time(DeviceKernel &kernel, Effort effort) const;

  /// False for weights so small that `maxCopies` of them may stay in L2.
  bool hasColdWeights() const { return cold; }

private:
  Stopwatch() = default;
  llvm::Expected<GpuGraph> capture(DeviceKernel &kernel, int64_t rounds) const;

  Gpu *gpu = nullptr;
  std::vector<DeviceBuffer> copies;
  /// One launch for each copy.
  std::vector<LaunchArguments> round;
  bool cold = false;
};

/// What a time means for a product on a card.
struct Throughput {
  Throughput(const Problem &problem, int64_t m, double seconds,
             const GpuProperties &card);

  double flopsPerSecond;
  /// Counting each operand and the output once.
  double bytesPerSecond;
  /// The larger of the two, each as a share of the card's peak.
  double shareOfLimit;
  bool memoryBound;
};

} // namespace qgemm

#endif // QGEMM_RUNNER_STOPWATCH_H
