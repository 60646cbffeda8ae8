//===- SimulatedLayer.cpp - A layer on host memory ------------------------===//

#include "SimulatedLayer.h"

#include "Errors.h"
#include "Layer.h"
#include "qgemm/Runtime/LaunchSequence.h"

#include "qgemm/Formats/Operand.h"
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
  SimulatedLayer(CompileOptions options, LayerPlan plan)
      : qgemm_layer(plan.image.computation), options(std::move(options)),
        plan(std::move(plan)) {}

  int64_t countWorkspaceBytes(int64_t m) const override {
    return sequence.countWorkspaceBytes(m);
  }
  int64_t countZeroedBytes(int64_t m) const override {
    return sequence.countZeroedBytes(m);
  }
  Status launch(const LaunchArguments &arguments, int64_t expectedM,
                const Memory &memory, Ordering ordering, void *) const override;

private:
  Expected<std::unique_ptr<DeviceKernel>> compile(size_t step,
                                                  size_t index) const;

  CompileOptions options;
  LayerPlan plan;
  LaunchSequence sequence{plan.image};
  std::unique_ptr<Device> device = createSimulator({.usesHostMemory = true});
  /// By step, and by the index of its schedule.
  mutable std::map<std::pair<size_t, size_t>, std::unique_ptr<DeviceKernel>>
      kernels;
};
} // namespace

Expected<std::unique_ptr<DeviceKernel>>
SimulatedLayer::compile(size_t step, size_t index) const {
  CompileOptions own = options;
  own.schedule = plan.steps[step].schedules[index];
  Expected<Compilation> compilation =
      Compilation::create(plan.steps[step].source, own);
  if (!compilation)
    return compilation.takeError();
  return device->load(std::make_shared<Compilation>(std::move(*compilation)));
}

/// A card gives such rows NaN, as it has no way to refuse them.
static Status checkRowExperts(const Signature &signature,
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
    if (expert < padding || expert >= signature.experts)
      return refuseOperand(
          Operand::Groups,
          formatv("gives row {0} expert {1}, but there are {2}", row, expert,
                  signature.experts));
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
  if (signature.moeLayout == MoeLayout::Contiguous)
    if (Status status = checkRowExperts(signature, arguments); status.failed())
      return status;
  // A launch takes every core.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  return sequence.run(
      arguments, expectedM, ordering,
      [&](size_t step, size_t index, const LaunchArguments &own,
          Ordering order) {
        std::unique_ptr<DeviceKernel> &kernel = kernels[{step, index}];
        if (!kernel)
          if (Error error = compile(step, index).moveInto(kernel))
            return toStatus(std::move(error));
        return toStatus(kernel->launch(own, order));
      });
}

Expected<qgemm_layer *> capi::makeSimulatedLayer(const LayerRequest &request) {
  Expected<LayerPlan> plan = planLayer(request);
  if (!plan)
    return plan.takeError();
  return new SimulatedLayer(request.options, std::move(*plan));
}
