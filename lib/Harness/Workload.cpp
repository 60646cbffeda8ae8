//===- Workload.cpp - Operands on which to check and time kernels ---------===//

#include "qgemm/Harness/Workload.h"

#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;

Error Workload::prepare(const Computation &kernel, int64_t m,
                        ArrayRef<int64_t> counts) {
  bool sameLayer = operands && operands->kernel->text == kernel.text;
  if (sameLayer && operands->m == m && equal(counts, drawnCounts) && stopwatch)
    return Error::success();

  Expected<Operands> drawn = sameLayer
                                 ? redrawActivations(*operands, m, 0, counts)
                                 : makeRandomOperands(kernel, m, 0, counts);
  if (!drawn)
    return drawn.takeError();
  drawnCounts = counts;
  bool keepsWeights = sameLayer && stopwatch && drawn->hasGemm() &&
                      drawn->signature.moeLayout == MoeLayout::None;
  return keepsWeights ? replaceBatch(std::move(*drawn))
                      : prepare(std::move(*drawn));
}

/// Ample time for a kernel, yet so little that a hang is noticed soon.
static std::chrono::seconds getPatience(const Operands &operands) {
  constexpr double slowestMultiplyAdds = 1e12;
  double seconds =
      static_cast<double>(LiveRows(operands).count() *
                          operands.signature.columns) *
      static_cast<double>(operands.hasGemm() ? operands.gemm.k : 1) /
      slowestMultiplyAdds;
  return std::chrono::seconds(3 + static_cast<int64_t>(seconds));
}

void Workload::setOperands(Operands given) {
  operands = std::move(given);
  device.getGpu()->setPatience(getPatience(*operands));
  reference = Reference::compute(*operands, care.budget);
}

Error Workload::replaceBatch(Operands batch) {
  if (!lender)
    lender = std::move(placed);
  DeviceOperands::Borrowed weights;
  for (auto [operand, view] : lender->getArguments().operands)
    if (isWeight(operand))
      weights[operand] = view;
  setOperands(std::move(batch));
  if (Error error =
          DeviceOperands::upload(device, *operands, weights).moveInto(placed)) {
    stopwatch.reset();
    return error;
  }
  stopwatch->setBatch(*placed);
  return toError(device.getGpu()->synchronize());
}

Error Workload::prepare(Operands given) {
  stopwatch.reset();
  placed.reset();
  lender.reset();
  setOperands(std::move(given));
  if (Error error = DeviceOperands::upload(device, *operands).moveInto(placed))
    return error;
  return Stopwatch::create(*placed).moveInto(stopwatch);
}

Expected<double> Workload::verifyOutput() const {
  Expected<Check> check = placed->checkOutput(reference, care.scope);
  if (!check)
    return check.takeError();
  if (!check->passed())
    return makeRunFailure("check {0}", check->describe());
  return check->error;
}

Expected<Measurement> Workload::measure(DeviceKernel &kernel,
                                        Ordering ordering) const {
  Measurement measurement{};
  if (Error error = placed->run(kernel))
    return error;
  if (Error error = verifyOutput().moveInto(measurement.error))
    return error;

  if (Error error = placed->poisonOutput())
    return error;
  if (Error error = stopwatch->sample(&kernel, care.effort, ordering)
                        .moveInto(measurement.seconds))
    return error;
  measurement.microseconds = 1e6 * measurement.seconds.median;

  // The timed launches overlap and use copies of the weights, as the first did
  // not.
  if (care.recheck)
    if (Error error = verifyOutput().takeError())
      return makeRunFailure("after timing, {0}", toString(std::move(error)));
  return measurement;
}
