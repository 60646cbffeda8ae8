//===- Stopwatch.cpp - Timing a kernel as a model would run it ------------===//

#include "qgemm/Harness/Stopwatch.h"

#include "qgemm/Base/Architecture.h"
#include "qgemm/Runtime/GpuGraph.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <thread>

using namespace llvm;
using namespace qgemm;

Error Stopwatch::rotate(const DeviceOperands &step, size_t index,
                        Operand operand) {
  const Buffer &buffer = step.getSignature()[operand];
  const LaunchArguments &original = step.getArguments();
  // As aligned as an allocation of its own would be.
  int alignment = std::max(buffer.alignment, 512);
  size_t pitch =
      alignTo(DenseStrides(buffer, original.m).getBytes(), alignment);
  Expected<DeviceBuffer> pool = DeviceBuffer::create(
      step.getDevice(), (round.size() - 1) * pitch, alignment);
  if (!pool)
    return pool.takeError();
  uint64_t address = pool->getAddress();
  copies.push_back(std::move(*pool));
  std::vector<ByteRange> ranges = step.getLiveRows().getHeldBytes(operand);
  for (std::vector<LaunchArguments> &turn : drop_begin(round)) {
    for (auto [first, size] : ranges)
      if (Error error = toError(cuda::getDriver().copyOnDevice(
              address + first, original[operand].address + first, size,
              gpu->getStream())))
        return error;
    turn[index][operand].address = address;
    address += pitch;
  }
  return Error::success();
}

Expected<Stopwatch> Stopwatch::create(ArrayRef<const DeviceOperands *> steps) {
  Stopwatch watch;
  watch.gpu = steps.front()->getDevice().getGpu();
  assert(watch.gpu && steps.front()->getArguments().m > 0 && "nothing to time");
  bool hasGemm = any_of(steps, [](const DeviceOperands *step) {
    return step->getGemm().has_value();
  });
  Operand largest = hasGemm ? Operand::B : Operand::A;

  std::vector<LaunchArguments> turn;
  int64_t liveBytes = 0;
  int64_t allBytes = 0;
  for (const DeviceOperands *step : steps) {
    turn.push_back(step->getArguments());
    if (!step->owns(largest))
      continue;
    liveBytes += step->getLiveRows().countLiveBytes(largest);
    allBytes +=
        DenseStrides(step->getSignature()[largest], turn.back().m).getBytes();
  }
  int64_t turns = 1;
  if (liveBytes > 0)
    turns = std::min({divideCeilSigned(rotationBytes, liveBytes), maxCopies,
                      1 + maxCopiedBytes / allBytes});
  watch.cold = turns * liveBytes >= rotationBytes;
  watch.round.assign(turns, turn);

  for (auto [index, step] : enumerate(steps))
    for (Operand operand : step->getSignature().getInputs())
      if (step->owns(operand) &&
          (hasGemm ? isWeight(operand)
                   : operand == Operand::A || getRole(operand) == Operand::In))
        if (Error error = watch.rotate(*step, index, operand))
          return error;
  if (Error error = toError(watch.gpu->synchronize()))
    return error;
  return watch;
}

void Stopwatch::setBatch(const DeviceOperands &batch) {
  for (std::vector<LaunchArguments> &turn : round) {
    turn.front().m = batch.getArguments().m;
    for (auto [operand, view] : batch.getArguments().operands)
      if (!isWeight(operand))
        turn.front()[operand] = view;
  }
}

static Status toStatus(Error error) {
  return error ? fail(toString(std::move(error))) : Status{};
}

Expected<GpuGraph> Stopwatch::capture(ArrayRef<DeviceKernel *> kernels,
                                      int64_t rounds, Ordering ordering) const {
  return toExpected(GpuGraph::capture(*gpu, [&] {
    for (int64_t index = 0; index < rounds; ++index)
      for (const std::vector<LaunchArguments> &turn : round)
        for (auto [kernel, arguments] : zip_equal(kernels, turn))
          if (Error error = kernel->launch(arguments, ordering))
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

/// Interpolates between the two nearest of `sorted`.
static double getPercentile(ArrayRef<double> sorted, double percent) {
  double place = percent / 100 * static_cast<double>(sorted.size() - 1);
  double below = std::floor(place);
  return std::lerp(sorted[static_cast<size_t>(below)],
                   sorted[static_cast<size_t>(std::ceil(place))],
                   place - below);
}

Expected<double> Stopwatch::time(ArrayRef<DeviceKernel *> kernels,
                                 Effort effort) const {
  Expected<Spread> spread = sample(kernels, effort);
  if (!spread)
    return spread.takeError();
  return spread->median;
}

Expected<Stopwatch::Spread> Stopwatch::sample(ArrayRef<DeviceKernel *> kernels,
                                              Effort effort,
                                              Ordering ordering) const {
  Expected<GpuGraph> graph = capture(kernels, 1, ordering);
  if (!graph)
    return graph.takeError();
  Expected<double> roundSeconds = estimate(*graph);
  if (!roundSeconds)
    return roundSeconds.takeError();

  // One round alone is slowed by the graph's own start, so aim past 1 ms.
  constexpr double graphSeconds = 1.2e-3;
  auto rounds = static_cast<int64_t>(std::ceil(graphSeconds / *roundSeconds));
  if (rounds > 1) {
    if (Error error = capture(kernels, rounds, ordering).moveInto(*graph))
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
  for (double &seconds : replays)
    seconds /= static_cast<double>(rounds * std::ssize(round));
  return Spread{getPercentile(replays, 50), getPercentile(replays, 20),
                getPercentile(replays, 80)};
}

Throughput::Throughput(const DeviceOperands &operands, double seconds) {
  const GemmSpec gemm = operands.getGemm().value_or(GemmSpec());
  const LiveRows &live = operands.getLiveRows();
  const GpuProperties &card = operands.getDevice().getGpu()->getProperties();
  bytesPerSecond = static_cast<double>(live.countLiveBytes()) / seconds;
  int64_t weights =
      gemm.getWeightRows() * (gemm.getWeightColumns() - gemm.gaps);
  flopsPerSecond = 2 * static_cast<double>(live.count()) *
                   static_cast<double>(weights) / seconds;

  int multiplyAdds = chooseArchitecture(card.capability)->rates.multiplyAdds;
  double peakFlops = 2.0 * multiplyAdds * 2 / getByteWidth(gemm.a.codes) *
                     card.multiprocessors * card.clockHertz;
  double arithmetic = flopsPerSecond / peakFlops;
  double memory = bytesPerSecond / card.memoryBytesPerSecond;
  memoryBound = memory > arithmetic;
  shareOfLimit = std::max(memory, arithmetic);
}
