//===- WeightOnly.cpp - The weight-only formats that tests take -----------===//

#include "WeightOnly.h"

using namespace qgemm;
using namespace qgemm::test;
using enum ElementType;

Problem Flavor::getProblem(int64_t rows, int64_t columns) const {
  Problem problem = findScheme(scheme)->getProblem(rows, columns, variant);
  problem.constantWeights = true;
  return problem;
}

std::vector<Flavor> test::getFlavors() {
  using enum ZeroPoint;
  std::vector<Flavor> flavors;
  for (Flavor flavor : std::initializer_list<Flavor>{
           {"int4", "w4a16", {}},
           {"awq", "w4a16", {.activations = F16, .zeroPoint = Integer}},
           {"gptq_act_order",
            "w4a16",
            {.scaleType = F16, .zeroPoint = Integer, .actOrder = true}},
           {"hqq", "w4a16", {.blocking = perGroup(64), .zeroPoint = Float}},
           {"tinygemm",
            "w4a16",
            {.blocking = perGroup(32), .zeroPoint = Offset}},
           {"int8", "w8a16", {}},
           {"int8_channel",
            "w8a16",
            {.activations = F16, .blocking = perRow, .zeroPoint = Integer}},
           {"fp8_channel", "w8a16-fp8", {}},
           {"fp8_tensor",
            "w8a16-fp8",
            {.activations = F16, .blocking = perTensor}},
           {"fp8_block", "w8a16-fp8", {.scaleType = F32, .blocking = perBlock}},
           {"nvfp4", "nvfp4-a16", {}},
           {"mxfp4", "mxfp4-a16", {}},
           {"f16", "f16", {}},
           {"bf16", "bf16", {}}}) {
    flavors.push_back(flavor);
    flavor.name += "_transposed";
    flavor.variant.transposed = true;
    flavors.push_back(flavor);
  }
  return flavors;
}

INSTANTIATE_TEST_SUITE_P(Formats, WeightOnly, testing::ValuesIn(getFlavors()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Formats, RaggedWeightOnly,
                         testing::ValuesIn(getFlavors()),
                         testing::PrintToStringParamName());

void test::setIdentity(const Operands &operands) {
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < std::min(operands.m, operands.problem.k); ++row)
    operands[Operand::A].set(row, row, 1);
}
