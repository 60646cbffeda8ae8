//===- SimulatedLayer.cpp - A layer on host memory ------------------------===//

#include "SimulatedLayer.h"

#include "Errors.h"
#include "Layer.h"

#include "qgemm/Simulator/Simulator.h"

#include <mutex>

using namespace qgemm;
using namespace qgemm::capi;
using llvm::Error;
using llvm::Expected;

namespace {
class SimulatedLayer : public qgemm_layer {
public:
  SimulatedLayer(LayerRequest request, LayerPlan plan)
      : qgemm_layer(request.problem), request(std::move(request)),
        plan(std::move(plan)) {}

  /// Only a compiled kernel knows its need, so launches bring their own.
  int64_t countScratchBytes(int64_t) const override { return 0; }
  Status launch(const LaunchArguments &arguments, int64_t expectedM,
                const Memory &memory, Ordering ordering, void *) const override;

private:
  struct Kernel {
    KernelInfo info;
    std::unique_ptr<DeviceKernel> loaded;
  };

  Error compile(const std::string &schedule, Kernel &kernel) const;

  LayerRequest request;
  LayerPlan plan;
  std::unique_ptr<Device> device = createSimulator({.usesHostMemory = true});
  /// By schedule.
  mutable std::map<std::string, Kernel> kernels;
};
} // namespace

Error SimulatedLayer::compile(const std::string &schedule,
                              Kernel &kernel) const {
  Expected<Source> source = writeSource(request.problem);
  if (!source)
    return source.takeError();
  CompileOptions options = request.options;
  options.schedule = schedule;
  Expected<Compilation> compilation = Compilation::create(*source, options);
  if (!compilation)
    return compilation.takeError();
  kernel.info = compilation->getKernelInfo();
  return device->load(std::make_shared<Compilation>(std::move(*compilation)))
      .moveInto(kernel.loaded);
}

Status SimulatedLayer::launch(const LaunchArguments &arguments,
                              int64_t expectedM, const Memory &memory,
                              Ordering ordering, void *) const {
  if (memory.getCard())
    return memory.refuse("the layer is for the simulator");
  // A launch takes every core.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  const std::string &schedule = plan.getSchedule(expectedM);
  Kernel &kernel = kernels[schedule];
  if (!kernel.loaded)
    if (Error error = compile(schedule, kernel))
      return toStatus(std::move(error));

  std::vector<uint8_t> scratch(
      qgemm::countScratchBytes(kernel.info, arguments.m));
  LaunchArguments withScratch = arguments;
  withScratch.scratch = reinterpret_cast<uint64_t>(scratch.data());
  return toStatus(kernel.loaded->launch(withScratch, ordering));
}

Expected<qgemm_layer *> capi::makeSimulatedLayer(const LayerRequest &request) {
  Expected<LayerPlan> plan = planLayer(request);
  if (!plan)
    return plan.takeError();
  return new SimulatedLayer(request, std::move(*plan));
}
