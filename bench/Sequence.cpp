//===- Sequence.cpp - Timing kernels that feed each other -----------------===//

#include "Sequence.h"

#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Harness/ProgramRun.h"
#include "qgemm/Harness/Workload.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

Expected<Operands> bench::makeBareOperands(const Problem &problem, int64_t m,
                                           ArrayRef<int64_t> counts) {
  Expected<Operands> operands = Operands::create(problem, m);
  if (!operands)
    return operands;
  if (problem.moeLayout != MoeLayout::None)
    if (Error error = setCounts(*operands, counts))
      return error;
  if (is_contained(problem.getSignature().getOperands(), Operand::GivenScale))
    (*operands)[Operand::GivenScale].fill(1);
  return operands;
}

static Error compareOutputs(const DeviceOperands &own,
                            const DeviceOperands &twin) {
  for (const DeviceOperands *each : {&own, &twin})
    if (Error error = each->readOutput())
      return error;
  for (const auto &[operand, matrix] : own.getOutputs())
    for (auto [first, size] : own.getLiveRows().getHeldBytes(operand))
      if (matrix.getBytes().slice(first, size) !=
          twin.getOutputs().at(operand).getBytes().slice(first, size))
        return makeRunFailure("'{0}' differs from the fused kernel's",
                              getName(operand));
  return Error::success();
}

Expected<SequenceTime> bench::timeSequence(Device &device,
                                           ArrayRef<Stage> stages,
                                           const DeviceOperands *twin) {
  std::vector<std::unique_ptr<DeviceKernel>> kernels;
  ProgramRun run(device);
  int64_t bytes = 0;
  double lastError = 0;
  for (const Stage &stage : stages) {
    auto index = static_cast<int>(kernels.size());
    if (Error error = loadKernel(*device.getGpu(), stage.kernel)
                          .moveInto(kernels.emplace_back()))
      return error;
    if (std::string slowdowns = findSlowdowns(kernels.back()->getLog());
        !slowdowns.empty())
      WithColor::warning() << slowdowns << '\n';
    Expected<Check> check =
        run.runStep(*kernels.back(), stage.operands,
                    {{Operand::A, withIndex(Operand::Workspace, index)},
                     {Operand::Out, withIndex(Operand::Workspace, index + 1)}},
                    Workload::trusting.budget,
                    &stage == &stages.back() ? Check::Scope::SampledRows
                                             : Check::Scope::AllRows);
    if (!check)
      return check.takeError();
    if (!check->passed())
      return makeRunFailure("check {0}", check->describe());
    bytes += run.getSteps().back()->getLiveRows().countLiveBytes();
    lastError = check->error;
  }
  if (twin)
    if (Error error = compareOutputs(*run.getSteps().back(), *twin))
      return error;
  Expected<Stopwatch> watch = Stopwatch::create(run.getSteps());
  if (!watch)
    return watch.takeError();
  Expected<Stopwatch::Spread> seconds =
      watch->sample(run.getKernels(), Stopwatch::thorough);
  if (!seconds)
    return seconds.takeError();
  return SequenceTime{1e6 * seconds->median, *seconds, lastError, bytes};
}
