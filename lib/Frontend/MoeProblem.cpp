//===- MoeProblem.cpp - The parts of a mixture-of-experts layer -----------===//

#include "qgemm/Frontend/MoeProblem.h"

#include "qgemm/Frontend/Schemes.h"

#include <numeric>

using namespace qgemm;
using std::string;
using std::to_string;

static bool takesHalves(const GemmSpec &gemm) {
  return getBitWidth(gemm.a.codes) == 16;
}

ElementType MoeProblem::getValueType() const {
  for (const GemmSpec *gemm : {&gateUp, &down})
    if (takesHalves(*gemm))
      return gemm->a.codes;
  return gateUp.output == ElementType::F16 ? ElementType::F16
                                           : ElementType::BF16;
}

static string describeWeight(const GemmSpec &gemm) {
  return "[" + to_string(gemm.experts) + ", " + to_string(gemm.n) + ", " +
         to_string(gemm.k) + "]";
}

Status MoeProblem::check() const {
  for (auto [name, gemm] : {std::pair{"gate_up", &gateUp}, {"down", &down}}) {
    if (gemm->moeLayout == MoeLayout::None)
      return refuse(string(name) + " is one weight, but must have experts");
    if (gemm->transposed)
      return refuse(string(name) + " is transposed");
  }
  GemmSpec fitting = down;
  fitting.n = down.k * (activation.isGated() ? 2 : 1);
  fitting.k = down.n;
  if (describeWeight(gateUp) != describeWeight(fitting))
    return refuse("gate_up is " + describeWeight(gateUp) + ", but down is " +
                  describeWeight(down) +
                  ", so with this activation it must be " +
                  describeWeight(fitting));
  if (takesHalves(down) && down.a.codes != getValueType())
    return refuse("gate_up takes " + string(getName(gateUp.a.codes)) +
                  " activations, but down takes " +
                  string(getName(down.a.codes)));
  if (topK < 1 || topK > maxTopK)
    return refuse("top-k is " + to_string(topK) + ", but must be from 1 to " +
                  to_string(maxTopK));
  if (addsShared && isUnsummed)
    return refuse("a shared expert's result joins the sum, but the slots are "
                  "unsummed");
  return {};
}

static bool isStatic(const Blocking &blocking) {
  return blocking.rows.isWhole() && blocking.columns.isWhole();
}

Status MoeProblem::checkQuantizers() const {
  for (auto [name, gemm] : {std::pair{"gate_up", &gateUp}, {"down", &down}}) {
    const Format &a = gemm->a;
    if (takesHalves(*gemm) && !a.scale)
      continue;
    const char *flaw = nullptr;
    if (a.zero)
      flaw = "a zero point";
    else if (!a.scale || a.outerScale || takesHalves(*gemm))
      flaw = "other than 8-bit codes under one scale";
    else if (a.scale->blocking.rows.size != 1 && !isStatic(a.scale->blocking))
      flaw = "blocks of several tokens";
    if (flaw)
      return refuse("the layer quantises the activations of " + string(name) +
                    ", but no quantiser gives " + flaw);
  }
  return {};
}

std::optional<Problem> MoeProblem::getQuantizer(const GemmSpec &gemm) const {
  const Format &a = gemm.a;
  if (!a.scale)
    return std::nullopt;
  Variant variant{.activations = getValueType(),
                  .moeLayout = MoeLayout::Ragged,
                  .experts = gemm.experts};
  QuantizerVariant &how = variant.quantizer;
  how.codes = a.codes;
  how.isStatic = isStatic(a.scale->blocking);
  if (a.sums) {
    how.sums = ElementType::F32;
    how.sumsCodes = true;
  }
  if (!how.isStatic) {
    // Small enough to leave any token its precision.
    how.floor = 1e-20F;
    // A quantiser's groups have no origin, so they divide that of a shard.
    BlockAxis columns = a.scale->blocking.columns;
    how.blocking = perGroup(std::gcd(columns.size, columns.origin));
    how.blocking->columnMajor = !columns.isWhole();
  }
  return findScheme(isFp8(a.codes) ? "quant-fp8" : "quant-int8")
      ->getProblem(0, gemm.k, variant);
}

Problem MoeProblem::getRagged(const GemmSpec &gemm) const {
  Problem problem{gemm.getBare()};
  problem.moeLayout = MoeLayout::Ragged;
  problem.output = getValueType();
  problem.batchInvariant = gateUp.batchInvariant || down.batchInvariant;
  for (size_t role = 0; role < operandRoles; ++role)
    if (!isWeight(static_cast<Operand>(role)))
      problem.alignments[role] = 0;
  if (std::optional<Problem> quantizer = getQuantizer(gemm)) {
    const Quantization &how = *quantizer->quantization;
    problem.a.scale = how.scale.value_or(Scale{ElementType::F32, perTensor});
    if (how.sums)
      problem.a.sums = Scale{*how.sums, perRow};
  }
  return problem;
}
