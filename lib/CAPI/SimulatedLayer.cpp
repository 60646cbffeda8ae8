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

  /// The simulator brings its own.
  int64_t countScratchBytes(int64_t) const override { return 0; }
  Status launch(const LaunchArguments &arguments, int64_t expectedM,
                const Memory &memory, Ordering ordering, void *) const override;

private:
  Expected<std::unique_ptr<DeviceKernel>>
  compile(const std::string &schedule) const;

  LayerRequest request;
  LayerPlan plan;
  std::unique_ptr<Device> device = createSimulator({.usesHostMemory = true});
  /// By schedule.
  mutable std::map<std::string, std::unique_ptr<DeviceKernel>> kernels;
};
} // namespace

Expected<std::unique_ptr<DeviceKernel>>
SimulatedLayer::compile(const std::string &schedule) const {
  Expected<Source> source = writeSource(request.problem);
  if (!source)
    return source.takeError();
  CompileOptions options = request.options;
  options.schedule = schedule;
  Expected<Compilation> compilation = Compilation::create(*source, options);
  if (!compilation)
    return compilation.takeError();
  return device->load(std::make_shared<Compilation>(std::move(*compilation)));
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
  std::unique_ptr<DeviceKernel> &kernel = kernels[schedule];
  if (!kernel)
    if (Error error = compile(schedule).moveInto(kernel))
      return toStatus(std::move(error));
  return toStatus(kernel->launch(arguments, ordering));
}

Expected<qgemm_layer *> capi::makeSimulatedLayer(const LayerRequest &request) {
  Expected<LayerPlan> plan = planLayer(request);
  if (!plan)
    return plan.takeError();
  return new SimulatedLayer(request, std::move(*plan));
}
