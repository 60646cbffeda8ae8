//===- KernelQueue.h - Kernels, compiled ahead of the card ------*- C++ -*-===//

#ifndef QGEMM_COMPILER_KERNELQUEUE_H
#define QGEMM_COMPILER_KERNELQUEUE_H

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Compiler/GpuImage.h"

#include "llvm/Support/ThreadPool.h"

#include <atomic>

namespace qgemm {

/// Compiles kernels, in order, on other threads.
class KernelQueue {
public:
  struct Job {
    Source source;
    CompileOptions options;
  };
  struct Entry {
    /// Complete, unless it was refused.
    std::string schedule;
    std::optional<GpuImage> image;
    /// Why there is no image.
    std::string failure;
  };

  /// All but one, which is left to the thread that times.
  static llvm::ThreadPoolStrategy getSpareCores();

  explicit KernelQueue(
      llvm::ArrayRef<Job> jobs,
      llvm::ThreadPriority priority = llvm::ThreadPriority::Default,
      llvm::ThreadPoolStrategy cores = getSpareCores());
  /// Drops the jobs that have not begun.
  ~KernelQueue() { cancelled = true; }

  /// Waits for the kernel of the job with that index.
  const Entry &get(size_t index) const { return entries[index].get(); }
  void waitForAll() { pool.wait(); }

private:
  std::atomic<bool> cancelled = false;
  std::vector<std::shared_future<Entry>> entries;
  llvm::DefaultThreadPool pool;
};

} // namespace qgemm

#endif // QGEMM_COMPILER_KERNELQUEUE_H
