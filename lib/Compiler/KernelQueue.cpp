//===- KernelQueue.cpp - Kernels, compiled ahead of the card --------------===//

#include "qgemm/Compiler/KernelQueue.h"

#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;

static Error compile(const KernelQueue::Job &job, KernelQueue::Entry &entry) {
  Expected<Compilation> compilation =
      Compilation::create(job.source, job.options);
  if (!compilation)
    return compilation.takeError();
  entry.schedule = compilation->getSchedule();
  return GpuImage::build(*compilation).moveInto(entry.image);
}

ThreadPoolStrategy KernelQueue::getSpareCores() {
  return hardware_concurrency(
      std::max(2U, hardware_concurrency().compute_thread_count()) - 1);
}

KernelQueue::KernelQueue(ArrayRef<Job> jobs, ThreadPriority priority,
                         ThreadPoolStrategy cores)
    : pool(cores) {
  for (const Job &job : jobs) {
    entries.push_back(pool.async([this, job, priority] {
      Entry entry{job.options.schedule, std::nullopt, {}};
      if (cancelled)
        return entry;
      set_thread_priority(priority);
      if (Error error = compile(job, entry))
        entry.failure = toString(std::move(error));
      return entry;
    }));
  }
}
