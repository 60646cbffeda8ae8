//===- Stopwatch.cpp - Timing a kernel as a model would run it ------------===//

#include "qgemm/Runner/Stopwatch.h"

#include "qgemm/Runtime/GpuGraph.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <thread>

using namespace llvm;
using namespace qgemm;

Expected<Stopwatch> Stopwatch::create(const DeviceOperands &operands) {
  const Problem &problem = operands.getProblem();
  const LaunchArguments &original = operands.getArguments();
  Stopwatch watch;
  watch.gpu = operands.getDevice().getGpu();
  assert(watch.gpu && original.m > 0 && "nothing to time");

  int64_t needed = divideCeilSigned(
      rotationBytes, PackedLayout(problem, Operand::B, 1).getBytes());
  watch.cold = needed <= maxCopies;
  watch.round.assign(std::min(needed, maxCopies), original);

  for (Operand operand : getInputs(problem)) {
    if (!isWeight(operand))
      continue;
    size_t bytes = PackedLayout(problem, operand, 1).getBytes();
    // As aligned as an allocation of its own would be.
    int alignment = std::max(problem.getAlignment(operand), 512);
    size_t pitch = alignTo(bytes, alignment);
    Expected<DeviceBuffer> pool = DeviceBuffer::create(
        operands.getDevice(), (watch.round.size() - 1) * pitch, alignment);
    if (!pool)
      return pool.takeError();
    uint64_t address = pool->getAddress();
    watch.copies.push_back(std::move(*pool));
    for (LaunchArguments &arguments : drop_begin(watch.round)) {
      if (Error error = toError(
              cuda::getDriver().copyOnDevice(address, original[operand].address,
                                             bytes, watch.gpu->getStream())))
        return error;
      arguments[operand].address = address;
      address += pitch;
    }
  }
  if (Error error = toError(watch.gpu->synchronize()))
    return error;
  return watch;
}

static Status toStatus(Error error) {
  return error ? fail(toString(std::move(error))) : Status{};
}

Expected<GpuGraph> Stopwatch::capture(DeviceKernel &kernel,
                                      int64_t rounds) const {
  return toExpected(GpuGraph::capture(*gpu, [&] {
    for (int64_t index = 0; index < rounds; ++index)
      for (const LaunchArguments &arguments : round)
        if (Error error = kernel.launch(arguments, Ordering::Dependent))
          return toStatus(std::move(error));
    return Status{};
  }));
}

/// A graph's first replay also uploads it, so this is the time of its second.
static Expected<double> estimate(const GpuGraph &graph) {
  if (Error error = toError(graph.replay()))
    return error;
  return toExpected(graph.replay());
}

Expected<double> Stopwatch::time(DeviceKernel &kernel, Effort effort) const {
  Expected<GpuGraph> graph = capture(kernel, 1);
  if (!graph)
    return graph.takeError();
  Expected<double> roundSeconds = estimate(*graph);
  if (!roundSeconds)
    return roundSeconds;

  // One round alone is slowed by the graph's own start, so aim past 1 ms.
  constexpr double graphSeconds = 1.2e-3;
  auto rounds = static_cast<int64_t>(std::ceil(graphSeconds / *roundSeconds));
  if (rounds > 1) {
    if (Error error = capture(kernel, rounds).moveInto(*graph))
      return error;
    if (Error error = toError(graph->replay()))
      return error;
  }

  std::this_thread::sleep_for(effort.idle);
  std::vector<double> replays(effort.replays);
  for (double &seconds : replays)
    if (Error error = toExpected(graph->replay()).moveInto(seconds))
      return error;
  llvm::sort(replays);
  return replays[replays.size() / 2] /
         static_cast<double>(rounds * std::ssize(round));
}

Throughput::Throughput(const Problem &problem, int64_t m, double seconds,
                       const GpuProperties &card) {
  int64_t bytes = 0;
  for (Operand operand : problem.getOperands()) {
    if (operand == Operand::Workspace)
      continue;
    PackedLayout layout(problem, operand, m);
    bytes += layout.rows * layout.getRowBytes();
  }
  bytesPerSecond = static_cast<double>(bytes) / seconds;
  flopsPerSecond = 2 * static_cast<double>(m * problem.n) *
                   static_cast<double>(problem.k) / seconds;

  // A Hopper SM does 4096 8-bit multiply-adds a cycle, or half as many 16-bit.
  double peakFlops = 2.0 * 4096 / getByteWidth(problem.a.codes) *
                     card.multiprocessors * card.clockHertz;
  double arithmetic = flopsPerSecond / peakFlops;
  double memory = bytesPerSecond / card.memoryBytesPerSecond;
  memoryBound = memory > arithmetic;
  shareOfLimit = std::max(memory, arithmetic);
}
