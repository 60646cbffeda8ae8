//===- KernelQueue.cpp - Kernels, compiled ahead of the card --------------===//

#include "KernelQueue.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Target/Compiler.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

Problem bench::getTimedProblem(const Scheme &scheme, const Shape &shape) {
  Problem problem = scheme.getProblem(shape.n, shape.k);
  problem.constantWeights = true;
  return problem;
}

static Error compile(const Scheme &scheme, const Trial &trial,
                     KernelQueue::Entry &entry) {
  Expected<Source> source = writeSource(getTimedProblem(scheme, trial.shape));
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

KernelQueue::KernelQueue(const Scheme &scheme, ArrayRef<Trial> trials,
                         ThreadPriority priority)
    : pool(getSpareCores()) {
  for (const Trial &trial : trials) {
    entries.push_back(pool.async([this, &scheme, trial, priority] {
      Entry entry{trial.schedule, std::nullopt, {}};
      if (cancelled)
        return entry;
      set_thread_priority(priority);
      if (Error error = compile(scheme, trial, entry))
        entry.failure = toString(std::move(error));
      return entry;
    }));
  }
}
