//===- SimulatedLayer.cpp - A layer on host memory ------------------------===//

#include "SimulatedLayer.h"

#include "Errors.h"
#include "Layer.h"

#include "qgemm/Runtime/RefuseOperand.h"
#include "qgemm/Simulator/Simulator.h"

#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <cstring>
#include <mutex>

using namespace qgemm;
using namespace qgemm::capi;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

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

/// A card gives such rows NaN, as it has no way to refuse them.
static Status checkRowExperts(const Problem &problem,
                              const LaunchArguments &arguments) {
  const auto *rows =
      std::bit_cast<const char *>(arguments[Operand::Groups].address);
  constexpr int32_t padding = -1;
  int32_t shared = padding;
  for (int64_t row = 0; rows && row < arguments.m; ++row) {
    int32_t expert = 0;
    std::memcpy(&expert, rows + row * sizeof(expert), sizeof(expert));
    if (row % expertRowAlignment == 0 || shared == padding)
      shared = expert;
    if (expert < padding || expert >= problem.experts)
      return refuseOperand(
          Operand::Groups,
          formatv("gives row {0} expert {1}, but there are {2}", row, expert,
                  problem.experts));
    if (expert != padding && expert != shared)
      return refuseOperand(
          Operand::Groups,
          formatv("gives row {0} expert {1} after expert {2}, but an expert's "
                  "rows must begin at a multiple of {3}",
                  row, expert, shared, expertRowAlignment));
  }
  return {};
}

Status SimulatedLayer::launch(const LaunchArguments &arguments,
                              int64_t expectedM, const Memory &memory,
                              Ordering ordering, void *) const {
  if (memory.getCard())
    return memory.refuse("the layer is for the simulator");
  if (problem.grouping == Grouping::Contiguous)
    if (Status status = checkRowExperts(problem, arguments); status.failed())
      return status;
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
