//===- ProgramRun.h - Kernels that run on each other's outputs --*- C++ -*-===//

#ifndef QGEMM_HARNESS_PROGRAMRUN_H
#define QGEMM_HARNESS_PROGRAMRUN_H

#include "qgemm/Harness/OutputFile.h"

#include <deque>

namespace qgemm {

/// Each kernel is judged on the inputs that it really had, so no bound has to
/// allow for the errors of those before it.
class ProgramRun {
public:
  explicit ProgramRun(Device &device) : device(device) {}

  /// Runs `kernel`, which must outlive this. `bindings` names its operands:
  /// those that an earlier step read or wrote replace their part of `operands`.
  /// Outputs that a later step reads need the scope of all rows.
  llvm::Expected<Check> runStep(DeviceKernel &kernel, Operands operands,
                                const std::map<Operand, Operand> &bindings,
                                int64_t budget = Reference::defaultBudget,
                                Check::Scope scope = Check::Scope::AllRows);

  llvm::ArrayRef<DeviceKernel *> getKernels() const { return kernels; }
  std::vector<const DeviceOperands *> getSteps() const;
  /// Those of `values` that a step wrote.
  std::vector<KernelOutput> findOutputs(llvm::ArrayRef<Operand> values) const;

private:
  Device &device;
  std::vector<DeviceKernel *> kernels;
  std::deque<DeviceOperands> steps;
  std::map<Operand, Matrix> arguments;
  std::map<Operand, KernelOutput> written;
};

} // namespace qgemm

#endif // QGEMM_HARNESS_PROGRAMRUN_H
