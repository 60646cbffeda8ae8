//===- KernelQueue.cpp - Kernels, compiled ahead of the card --------------===//

#include "KernelQueue.h"

#include "qgemm/Target/Compiler.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

static Error compile(const Trial &trial, KernelQueue::Entry &entry) {
  Expected<Source> source = writeSource(trial.getProblem());
  if (!source)
    return source.takeError();
  Expected<Compilation> compilation = Compilation::create(
      *source, {.expectedM = trial.shape.m, .schedule = trial.schedule});
  if (!compilation)
    return compilation.takeError();
  entry.schedule = compilation->getSchedule();
  return GpuImage::build(*compilation).moveInto(entry.image);
}

/// Leaves a core to the thread that times.
static ThreadPoolStrategy getSpareCores() {
  return hardware_concurrency(
      std::max(2U, hardware_concurrency().compute_thread_count()) - 1);
}

KernelQueue::KernelQueue(ArrayRef<Trial> trials, ThreadPriority priority)
    : pool(getSpareCores()) {
  for (const Trial &trial : trials) {
    entries.push_back(pool.async([this, trial, priority] {
      Entry entry{trial.schedule, std::nullopt, {}};
      if (cancelled)
        return entry;
      set_thread_priority(priority);
      if (Error error = compile(trial, entry))
        entry.failure = toString(std::move(error));
      return entry;
    }));
  }
}
