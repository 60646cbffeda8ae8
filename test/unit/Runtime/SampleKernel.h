//===- SampleKernel.h - A kernel's description, for tests -------*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_RUNTIME_SAMPLEKERNEL_H
#define QGEMM_TEST_UNIT_RUNTIME_SAMPLEKERNEL_H

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Runtime/Launch.h"

namespace qgemm::test {

/// N = K = 512, in work items of 128 x 512.
inline KernelInfo getSampleKernel(int clusterSize = 1) {
  using Kind = KernelParameter::Kind;
  return {.name = "sample",
          .problem = findScheme("fp8-block")->getProblem(512, 512),
          .parameters = {{Kind::Rows},
                         {Kind::TensorMap, Operand::A, 128, 64, 64},
                         {Kind::Address, Operand::Out},
                         {Kind::RowStride, Operand::Out}},
          .threads = 256,
          .clusterSize = clusterSize,
          .workRows = 128,
          .workColumns = 512};
}

/// Packed buffers at made-up addresses.
inline LaunchArguments
getSampleArguments(int64_t m,
                   const Problem &problem = getSampleKernel().problem) {
  LaunchArguments arguments{.m = m};
  for (Operand operand : problem.getOperands())
    arguments[operand] = {(static_cast<uint64_t>(operand) + 1) << 40,
                          problem.getPackedStride(operand, m) *
                              getByteWidth(problem.getStorage(operand, m).type),
                          int64_t{1} << 30};
  return arguments;
}

} // namespace qgemm::test

#endif // QGEMM_TEST_UNIT_RUNTIME_SAMPLEKERNEL_H
