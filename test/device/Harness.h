//===- Harness.h - Running kernels in tests ---------------------*- C++ -*-===//
//
// The tests run on the GPU if there is one, and otherwise on the simulator.
// QGEMM_DEVICE=gpu or QGEMM_DEVICE=sim leaves no choice. QGEMM_ARCH names
// another architecture than the device's.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_TEST_DEVICE_HARNESS_H
#define QGEMM_TEST_DEVICE_HARNESS_H

#include "Matchers.h"
#include "qgemm/Harness/GpuDevice.h"

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Harness/DeviceOperands.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runtime/GpuGraph.h"

namespace qgemm::test {

using qgemm::loadKernel;

Device &getDevice();
inline bool isOnGpu() { return getDevice().getGpu() != nullptr; }
/// What `enqueue` launches on the card, as a graph.
GpuGraph capture(llvm::function_ref<llvm::Error()> enqueue);

/// For the architecture under test, or for `arch`.
CompileOptions getOptions(int64_t m, const std::string &schedule = {},
                          llvm::StringRef arch = {});
inline const Architecture &getArchitecture() {
  return **findArchitecture(getOptions(1).arch);
}

/// A scheme's problem, with constant weights.
Problem getProblem(llvm::StringRef scheme, int64_t n, int64_t k,
                   ElementType output = ElementType::BF16);

llvm::Expected<std::shared_ptr<const Compilation>>
compile(const Source &source, const CompileOptions &options);
/// With `schedule`, or else with the one that the cost model chooses for `m`.
llvm::Expected<std::shared_ptr<const Compilation>>
compile(const Source &source, int64_t m, const std::string &schedule = {});

llvm::Expected<std::unique_ptr<DeviceKernel>>
loadKernel(const Source &source, int64_t m, const std::string &schedule = {});

/// What `kernel` writes over a poisoned output.
llvm::Expected<Matrix> run(DeviceKernel &kernel, const Operands &operands,
                           Device &device = getDevice());
/// The same with the chosen schedule.
llvm::Expected<Matrix> run(const Operands &operands);

/// The same two, for every output.
llvm::Expected<Outputs> runAll(DeviceKernel &kernel, const Operands &operands,
                               Device &device = getDevice());
llvm::Expected<Outputs> runAll(const Operands &operands,
                               const std::string &schedule = {});

/// An input as the device holds it, which for a weight may be packed.
Matrix readBack(const DeviceOperands &placed, Operand operand);

/// Whether `output` exists and is within the bound of the reference.
testing::AssertionResult isCorrect(const Operands &operands,
                                   llvm::Expected<Matrix> output);
testing::AssertionResult isCorrect(const Operands &operands,
                                   llvm::Expected<Outputs> outputs);
/// Whether the chosen kernel is correct on random operands.
testing::AssertionResult isCorrect(const Problem &problem, int64_t m,
                                   llvm::ArrayRef<int64_t> counts = {});

testing::AssertionResult haveSameBits(const Matrix &left, const Matrix &right);
/// In the live rows of `operands`, and their scales and sums.
testing::AssertionResult haveSameBits(const Operands &operands,
                                      const Outputs &left,
                                      const Outputs &right);

inline Problem withExperts(Problem problem, MoeLayout moeLayout,
                           int64_t experts) {
  problem.moeLayout = moeLayout;
  problem.experts = moeLayout == MoeLayout::None ? 1 : experts;
  return problem;
}

/// Operands whose every code, scale and bias is 1.
Operands makeOnes(const Problem &problem, int64_t m);

/// The finite values of every `step`th code of a type. For F32 the codes are
/// the upper halves, over random lower ones.
std::vector<float> listValues(ElementType type, uint32_t step = 1);

} // namespace qgemm::test

#define SKIP_WITHOUT_GPU(reason)                                               \
  if (!::qgemm::test::isOnGpu())                                               \
  GTEST_SKIP() << "needs a GPU: " reason

#endif // QGEMM_TEST_DEVICE_HARNESS_H
