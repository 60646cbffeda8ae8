//===- Kernel.cpp - Runs a grid's clusters on host threads ----------------===//

#include "qgemm/Simulator/Kernel.h"

#include "Machine.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Threading.h"

#include <chrono>
#include <future>
#include <mutex>

using namespace qgemm;
using namespace qgemm::sim;
using llvm::Error;

llvm::Expected<Kernel> Kernel::translate(mlir::Operation *function,
                                         const Architecture &architecture) {
  llvm::Expected<Program> program = translateFunction(function);
  if (!program)
    return program.takeError();
  program->architecture = &architecture;
  return Kernel(std::make_shared<Program>(std::move(*program)));
}

static bool matches(Program::ParameterType type, const ParameterValue &value) {
  switch (type) {
  case Program::ParameterType::I32:
    return std::holds_alternative<int32_t>(value);
  case Program::ParameterType::I64:
    return std::holds_alternative<int64_t>(value);
  case Program::ParameterType::TensorMap:
    return std::holds_alternative<TensorMap>(value);
  }
  llvm_unreachable("unknown parameter type");
}

/// Refuses what the driver would.
static Error checkLaunch(const Program &program, const Launch &launch) {
  constexpr int maxThreads = 1024;
  int maxClusterSize = program.architecture->hasClusters ? 8 : 1;
  int maxSharedBytes = program.architecture->getSharedLimit(1);
  auto refuse = [](const llvm::Twine &why) {
    return llvm::make_error<Fault>(FaultKind::Undefined, why);
  };
  if (program.threads <= 0 || program.threads > maxThreads ||
      program.threads % warpSize != 0 || program.occupancy <= 0)
    return refuse(
        llvm::formatv("a block has {0} threads and an occupancy of {1}, but "
                      "needs 1 to 32 whole warps and a place on an SM",
                      program.threads, program.occupancy));
  if (program.sharedBytes < 0 || program.sharedBytes > maxSharedBytes)
    return refuse(llvm::formatv(
        "a block asks for {0} bytes of shared memory, but may have {1}",
        program.sharedBytes, maxSharedBytes));
  if (program.clusterSize <= 0 || program.clusterSize > maxClusterSize ||
      launch.blocks % program.clusterSize != 0)
    return refuse(llvm::formatv("{0} blocks cannot run in clusters of {1}",
                                launch.blocks, program.clusterSize));
  if (!std::ranges::equal(program.parameters, launch.parameters, matches))
    return refuse(
        "the launch's parameters do not have the types of the kernel's");
  return Error::success();
}

Error Kernel::run(const Launch &launch, llvm::ArrayRef<HostBuffer> buffers,
                  uint64_t seed,
                  llvm::function_ref<void(Work)> onProgress) const {
  if (launch.blocks == 0)
    return Error::success();
  if (Error error = checkLaunch(*program, launch))
    return error;

  Grid grid{*program, launch, GlobalMemory(buffers), seed,
            launch.blocks / program->clusterSize};
  std::mutex mutex;
  Error firstFault = Error::success();
  std::atomic<int> nextCluster = 0;
  auto runClusters = [&] {
    for (int id = nextCluster++; id < grid.firstAbandoned; id = nextCluster++) {
      Error fault = Cluster(grid, id).run();
      std::scoped_lock lock(mutex);
      if (fault && id < grid.firstAbandoned) {
        grid.firstAbandoned = id;
        std::swap(firstFault, fault);
      }
      llvm::consumeError(std::move(fault));
    }
  };

  // The futures of LLVM's thread pool are deferred, and so cannot time out.
  std::vector<std::future<void>> workers(
      std::min<size_t>(llvm::hardware_concurrency().compute_thread_count(),
                       grid.firstAbandoned));
  for (std::future<void> &worker : workers)
    worker = std::async(std::launch::async, runClusters);
  for (const std::future<void> &worker : workers)
    while (worker.wait_for(std::chrono::milliseconds(100)) !=
           std::future_status::ready)
      if (onProgress)
        onProgress({grid.multiplyAdds, grid.loadedBytes});
  return firstFault;
}
