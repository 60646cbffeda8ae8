//===- ProgramRun.cpp - Kernels that run on each other's outputs ----------===//

#include "qgemm/Harness/ProgramRun.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace qgemm;

/// Two kernels may pad the rows of one argument differently.
static void share(const Matrix &from, Matrix &to) {
  if (from.getLayout().rowStride == to.getLayout().rowStride) {
    to = from;
    return;
  }
  for (int64_t row = 0; row < from.getLayout().countAllRows(); ++row)
    llvm::copy(from.getRow(row), to.getRow(row).begin());
}

Expected<Check> ProgramRun::runStep(DeviceKernel &kernel, Operands operands,
                                    const std::map<Operand, Operand> &bindings,
                                    int64_t budget, Check::Scope scope) {
  DeviceOperands::Borrowed borrowed;
  for (auto [operand, value] : bindings) {
    if (isOutput(operand) || !operands.signature.find(operand))
      continue;
    if (auto earlier = written.find(value); earlier != written.end()) {
      auto [writer, theirs] = earlier->second;
      operands[operand] = writer->getOutputs().at(theirs);
      borrowed[operand] = writer->getArguments()[theirs];
    } else {
      share(arguments.try_emplace(value, operands[operand]).first->second,
            operands[operand]);
    }
  }

  Expected<DeviceOperands> placed =
      DeviceOperands::upload(device, operands, borrowed);
  if (!placed)
    return placed.takeError();
  const DeviceOperands &step = steps.emplace_back(std::move(*placed));
  kernels.push_back(&kernel);
  for (auto [operand, value] : bindings)
    if (isOutput(operand))
      written.try_emplace(value, KernelOutput{&step, operand});
  if (Error error = step.run(kernel))
    return error;
  return step.checkOutput(Reference::compute(operands, budget), scope);
}

std::vector<const DeviceOperands *> ProgramRun::getSteps() const {
  std::vector<const DeviceOperands *> all;
  append_range(all, make_pointer_range(steps));
  return all;
}

std::vector<KernelOutput>
ProgramRun::findOutputs(ArrayRef<Operand> values) const {
  std::vector<KernelOutput> outputs;
  for (Operand value : values)
    if (auto found = written.find(value); found != written.end())
      outputs.push_back(found->second);
  return outputs;
}
