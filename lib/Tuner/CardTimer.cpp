//===- CardTimer.cpp - Checking and timing candidates on a card -----------===//

#include "qgemm/Tuner/Timer.h"

#include "qgemm/Compiler/KernelQueue.h"
#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Harness/Workload.h"
#include "qgemm/Runtime/Gpu.h"

#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace qgemm;

namespace {
class CardTimer : public Timer {
public:
  CardTimer(Device &device, TuningSubject subject)
      : gpu(*device.getGpu()), subject(std::move(subject)),
        workload(device, Workload::quick) {}
  /// The workload shortened the card's patience to suit one kernel.
  ~CardTimer() override { gpu.setPatience(Gpu::defaultPatience); }

  Error prepare(const Operands &operands) { return workload.prepare(operands); }

  void announce(ArrayRef<std::string> schedules) override;
  Attempt attempt(const std::string &schedule, Effort effort) override;
  bool isLost() override { return gpu.isLost(); }

private:
  Gpu &gpu;
  TuningSubject subject;
  Workload workload;
  std::optional<KernelQueue> queue;
  /// Each schedule's index in `queue`.
  StringMap<size_t> places;
  StringMap<std::unique_ptr<DeviceKernel>> kernels;
};
} // namespace

void CardTimer::announce(ArrayRef<std::string> schedules) {
  std::vector<KernelQueue::Job> jobs;
  places.clear();
  for (const std::string &schedule : schedules)
    if (!kernels[schedule] && places.try_emplace(schedule, jobs.size()).second)
      jobs.push_back({subject.kernel, subject.getOptions(schedule)});
  queue.emplace(jobs);
}

static Workload::Care getCare(Timer::Effort effort) {
  if (effort == Timer::Effort::Proof)
    return Workload::thorough;
  Workload::Care care = Workload::quick;
  if (effort == Timer::Effort::Careful)
    care.effort = Workload::thorough.effort;
  return care;
}

Attempt CardTimer::attempt(const std::string &schedule, Effort effort) {
  assert(queue && "nothing was announced");
  std::unique_ptr<DeviceKernel> &kernel = kernels[schedule];
  if (!kernel)
    if (Error error =
            loadKernel(gpu, queue->get(places.at(schedule))).moveInto(kernel))
      return {.verdict = Attempt::Verdict::Refused,
              .reason = toString(std::move(error))};

  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  workload.setCare(getCare(effort));
  Expected<Measurement> measurement = workload.measure(*kernel);
  double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  if (!measurement)
    return {Attempt::Verdict::Wrong, 0, seconds,
            toString(measurement.takeError())};
  return {Attempt::Verdict::Timed, measurement->microseconds, seconds};
}

Expected<std::unique_ptr<Timer>>
qgemm::createCardTimer(Device &device, const TuningSubject &subject,
                       const Operands &operands) {
  auto timer = std::make_unique<CardTimer>(device, subject);
  if (Error error = timer->prepare(operands))
    return error;
  return timer;
}
