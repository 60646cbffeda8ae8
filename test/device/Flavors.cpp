//===- Flavors.cpp - The formats that tests take --------------------------===//

#include "Flavors.h"

using namespace qgemm;
using namespace qgemm::test;
using enum ElementType;

Problem Flavor::getProblem(int64_t rows, int64_t columns) const {
  Problem problem = findScheme(scheme)->getProblem(rows, columns, variant);
  problem.constantWeights = problem.hasGemm;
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
           {"gptq_act_order_shard",
            "w4a16",
            {.activations = F16,
             .zeroPoint = Integer,
             .actOrder = true,
             .groupCount = 23}},
           {"hqq", "w4a16", {.blocking = perGroup(64), .zeroPoint = Float}},
           {"tinygemm",
            "w4a16",
            {.blocking = perGroup(32), .zeroPoint = Offset}},
           {"int3", "w3a16", {.zeroPoint = Integer}},
           {"nf4", "nf4-a16", {}},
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
       {"w4a8", "w4a8", {}},
       {"w4a8_fp8", "w4a8-fp8", {}},
       {"mxfp4_fp8", "mxfp4-fp8", {}},
       {"w4a8_fp8_zeros",
        "w4a8-fp8",
        {.activations = E5M2, .scaleType = F16, .zeroPoint = Integer}}});
  return flavors;
}

std::vector<Flavor> test::getForms() {
  using enum Recipe;
  using enum ScaleLayout;
  constexpr Blocking columnMajor{{1}, {128}, true};
  std::vector<Flavor> forms;
  auto add = [&](const char *name, const char *scheme,
                 const QuantizerVariant &options = {}) {
    forms.push_back({name, scheme, {.quantizer = options}});
  };
  add("fp8", "quant-fp8");
  add("fp8_column_major", "quant-fp8",
      {.blocking = columnMajor, .recipe = InverseScale});
  add("fp8_power_of_two", "quant-fp8", {.powerOfTwo = true});
  add("fp8_packed", "quant-fp8", {.layout = Packed});
  add("fp8_square", "quant-fp8", {.blocking = perBlock});
  add("fp8_square_packed", "quant-fp8",
      {.blocking = perBlock, .layout = Packed});
  add("fp8_token", "quant-fp8", {.blocking = perRow, .recipe = Divide});
  add("fp8_static", "quant-fp8", {.isStatic = true});
  add("fp8_static_divide", "quant-fp8", {.isStatic = true, .recipe = Divide});
  add("fp8_wide", "quant-fp8",
      {.blocking = perGroup(512), .scaleType = BF16, .recipe = Ratio});
  add("e5m2", "quant-fp8", {.codes = E5M2, .blocking = perGroup(32)});
  add("int8", "quant-int8");
  add("int8_qserve", "quant-int8",
      {.scaleType = F16, .sums = F16, .tiesAway = false});
  add("int8_groups_sums", "quant-int8",
      {.blocking = perGroup(64), .sums = F32});
  add("int8_code_sums", "quant-int8", {.sums = F32, .sumsCodes = true});
  add("int8_static_sums", "quant-int8", {.isStatic = true, .sums = F32});
  add("int8_zero", "quant-int8", {.recipe = Divide, .hasZero = true});
  add("int8_static_zero", "quant-int8", {.isStatic = true, .hasZero = true});
  add("fp8_ceiling", "quant-fp8", {.recipe = Divide, .ceiling = 2});
  add("nvfp4", "quant-nvfp4");
  add("nvfp4_plain", "quant-nvfp4", {.layout = Plain});
  add("silu", "silu-mul");
  forms.push_back(
      {"silu_rounded", "silu-mul", {.gate = GatedActivation::RoundedSilu}});
  add("silu_fp8", "silu-mul-fp8");
  add("silu_fp8_packed", "silu-mul-fp8", {.layout = Packed});
  add("silu_fp8_square", "silu-mul-fp8", {.blocking = perBlock});
  add("silu_int8_sums", "silu-mul-fp8",
      {.codes = S8, .blocking = perRow, .sums = F32, .recipe = Ratio});
  add("silu_nvfp4", "silu-mul-nvfp4");
  return forms;
}

Problem EachForm::getProblem(int64_t columns, ElementType type) {
  Flavor form = GetParam();
  form.variant.activations = type;
  Problem problem = form.getProblem(0, columns);
  if (problem.quantization && problem.quantization->codes == E2M1)
    columns += columns % 2;
  return form.getProblem(0, (problem.gate == GatedActivation::None ? 1 : 2) *
                                columns);
}

INSTANTIATE_TEST_SUITE_P(Formats, EachForm, testing::ValuesIn(getForms()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Formats, RaggedForm, testing::ValuesIn(getForms()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Formats, EachFlavor, testing::ValuesIn(getFlavors()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Formats, RaggedFlavor, testing::ValuesIn(getFlavors()),
                         testing::PrintToStringParamName());

std::vector<Operand> test::getPassedOperands(const Computation &kernel) {
  std::vector<Operand> operands = kernel.getPacked().getOperands();
  std::erase(operands, Operand::Workspace);
  return operands;
}

Problem test::dropActOrder(Problem problem) {
  problem.b.hasGroupIndex = false;
  problem.b.groupCount = 0;
  return problem;
}

void test::setIdentity(const Operands &operands) {
  operands[Operand::A].fill(0);
  for (int64_t row = 0; row < std::min(operands.m, operands.gemm.k); ++row)
    operands[Operand::A].set(row, row, 1);
}
