//===- Trial.h - One product with one schedule ------------------*- C++ -*-===//

#ifndef QGEMM_TEST_DEVICE_SIMULATOR_TRIAL_H
#define QGEMM_TEST_DEVICE_SIMULATOR_TRIAL_H

#include "../Harness.h"

#include "qgemm/Compiler/Compiler.h"

namespace qgemm::test {

struct Trial {
  llvm::Expected<std::shared_ptr<const Compilation>> compile() const {
    return test::compile(problem, options);
  }

  Problem problem;
  int64_t m = 0;
  CompileOptions options;
};

inline constexpr uint64_t trialShards = 8;

using TrialCheck = llvm::function_ref<void(
    uint64_t seed, const std::shared_ptr<const Compilation> &,
    const Operands &)>;

/// Draws small problems of any shape and formats, each with any legal schedule,
/// and checks those of one shard. There are 720 in all, or QGEMM_TRIALS. A
/// failure shows the file and flags that give qgemm-run the same kernel.
void forEachTrial(uint64_t shard, TrialCheck check);

/// Loads the kernel, runs it once, and returns what it wrote.
llvm::Expected<Outputs> runKernel(Device &device,
                                  std::shared_ptr<const Compilation> kernel,
                                  const Operands &operands);

} // namespace qgemm::test

/// Declares `name` as the value of an `Expected`, or fails the test. Unlike
/// `take`, that shows the traces in scope.
#define ASSERT_VALUE(name, ...)                                                \
  auto name##OrError = __VA_ARGS__;                                            \
  ASSERT_OK(name##OrError.takeError());                                        \
  auto &name = *name##OrError // NOLINT(bugprone-macro-parentheses)

#endif // QGEMM_TEST_DEVICE_SIMULATOR_TRIAL_H
