//===- Flavors.cpp - The formats that tests take --------------------------===//

#include "Flavors.h"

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
  flavors.insert(
      flavors.end(),
      {{"fp8_e5m2", "fp8", {.activations = E5M2}},
       {"w8a8", "w8a8", {}},
       {"w8a8_zero", "w8a8", {.activationZero = true}},
       {"w8a8_groups", "w8a8", {.blocking = perGroup(128)}},
       {"qserve_channel", "w4a8-channel", {}},
       {"qserve_group", "w4a8-group", {}},
       {"w4a8_zeros",
        "w4a8-channel",
        {.blocking = perGroup(64), .zeroPoint = Integer}},
       {"w4a8_fp8", "w4a8-fp8", {}},
       {"w4a8_fp8_zeros",
        "w4a8-fp8",
        {.activations = E5M2, .scaleType = F16, .zeroPoint = Integer}}});
  return flavors;
}

INSTANTIATE_TEST_SUITE_P(Formats, EachFlavor, testing::ValuesIn(getFlavors()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Formats, RaggedFlavor, testing::ValuesIn(getFlavors()),
                         testing::PrintToStringParamName());

std::vector<Operand> test::getPassedOperands(const Problem &problem) {
  std::vector<Operand> operands = problem.getPacked().getOperands();
  std::erase(operands, Operand::Workspace);
  return operands;
}

void test::setIdentity(const Operands &operands) {
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < std::min(operands.m, operands.problem.k); ++row)
    operands[Operand::A].set(row, row, 1);
}
