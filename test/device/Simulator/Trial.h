//===- Trial.h - One product with one schedule ------------------*- C++ -*-===//

#ifndef QGEMM_TEST_DEVICE_SIMULATOR_TRIAL_H
#define QGEMM_TEST_DEVICE_SIMULATOR_TRIAL_H

#include "../Harness.h"

#include "qgemm/Target/Compiler.h"

namespace qgemm::test {

struct Trial {
  /// Any shape, formats and legal schedule, small enough to simulate at once.
  static llvm::Expected<Trial> draw(uint64_t seed);

  llvm::Expected<std::shared_ptr<const Compilation>> compile() const {
    return test::compile(problem, options);
  }
  /// A file and flags with which qgemm-run compiles the same kernel.
  std::string describe() const;

  Problem problem;
  int64_t m = 0;
  CompileOptions options;
};

/// Loads the kernel, runs it once, and returns what it wrote.
llvm::Expected<Matrix> runKernel(Device &device,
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
