//===- SampleKernel.h - A kernel's description, for tests -------*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_RUNTIME_SAMPLEKERNEL_H
#define QGEMM_TEST_UNIT_RUNTIME_SAMPLEKERNEL_H

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Runtime/Launch.h"

namespace qgemm::test {

inline Problem getSampleProblem() {
  return findScheme("fp8-block")->getProblem(512, 512);
}

/// N = K = 512, in work items of 128 x 512.
inline KernelInfo getSampleKernel(int clusterSize = 1) {
  using Kind = KernelParameter::Kind;
  return {.name = "sample",
          .signature = getSampleProblem().getSignature(),
          .columns = 512,
          .parameters = {{Kind::Rows},
                         {Kind::TensorMap, Operand::A, 128, 64, 64},
                         {Kind::Address, Operand::Out},
                         {Kind::RowStride, Operand::Out}},
          .threads = 256,
          .clusterSize = clusterSize,
          .workRows = 128,
          .workColumns = 512};
}

inline std::vector<std::pair<Operand, Operand>>
bindAll(const KernelInfo &info) {
  std::vector<std::pair<Operand, Operand>> bindings;
  for (Operand operand : info.signature.getOperands())
    bindings.emplace_back(operand, operand);
  return bindings;
}

/// Packed buffers at made-up addresses.
inline LaunchArguments
getSampleArguments(int64_t m,
                   const Signature &signature = getSampleKernel().signature) {
  LaunchArguments arguments{.m = m};
  for (Operand operand : signature.getOperands())
    arguments[operand] = {(static_cast<uint64_t>(operand) + 1) << 40,
                          signature[operand].getRowStride(m), int64_t{1} << 30};
  return arguments;
}

} // namespace qgemm::test

#endif // QGEMM_TEST_UNIT_RUNTIME_SAMPLEKERNEL_H
