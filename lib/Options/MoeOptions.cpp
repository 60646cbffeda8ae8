//===- MoeOptions.cpp - The options of a whole MoE layer ------------------===//

#include "qgemm/Options/MoeOptions.h"

#include "qgemm/Options/VariantOptions.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

MoeOptions::MoeOptions()
    : activation(
          *this, "activation", "With --top-k: what lies between the GEMMs",
          {{Activation::Swiglu, "swiglu", "silu(g) * u (default)"},
           {Activation::OpenAiSwiglu, "swiglu-openai",
            "that of gpt-oss: limit 7, alpha 1.702 and beta 1"},
           {Activation::StepSwiglu, "swiglu-step",
            "the limit, 7, applies after the SiLU"},
           {Activation::Situ, "situ", "that of Kimi K3: alpha 4 and beta 25"},
           {Activation::Geglu, "geglu", "gelu(g) * u, in the form with tanh"},
           {Activation::SquaredRelu, "relu2", "max(g, 0)^2, with no u"}}),
      limit(*this, "limit", "L",
            "With a SwiGLU: bounds g from above, and u on both sides"),
      alpha(
          *this, "alpha", "A",
          "With --top-k: the slope of SwiGLU's sigmoid, or SiTU's bound on g"),
      beta(*this, "beta", "B",
           "With --top-k: what SwiGLU adds to u, or SiTU's bound on u"),
      order(*this, "order", "With --top-k: the rows of the first weight",
            {{GateOrder::GateUp, "gate-up", "the gates come first (default)"},
             {GateOrder::UpGate, "up-gate", "the gates come last"},
             {GateOrder::Interleaved, "interleaved", "the gates are even"}}),
      weighting(*this, "weight-on",
                "With --top-k: what the router's weights multiply",
                {{Weighting::Output, "output", "each slot's result (default)"},
                 {Weighting::Input, "input", "each slot's token"},
                 {Weighting::None, "none", "there are none"}}),
      routerWeightDtype(*this, "router-weight-dtype",
                        "With --top-k: the type of those weights (f32)",
                        floatTypes),
      idDtype(*this, "id-dtype", "With --top-k: the type of the ids",
              {{ElementType::I32, "i32", "32 bits (default)"},
               {ElementType::I64, "i64", "64 bits"}}),
      expertMap(*this, "expert-map", "COUNT",
                "With --top-k: ids name so many experts, and a table gives "
                "each one's local index or -1"),
      routedScale(*this, "routed-scale", "S",
                  "With --top-k: multiply the routed sum by this"),
      shared(*this, "shared", "With --top-k: add a shared expert's result"),
      unsummed(*this, "unsummed",
               "With --top-k: give each slot's row, and not their sum") {}

const Option *MoeOptions::findGiven() const {
  return findGivenOption(SmallVector<const Option *>(getOptions()));
}

/// Leaves `value` as it is unless the option is given.
static Error readFloat(const TextOption &option, bool isPositive,
                       float &value) {
  if (!option.isGiven() ||
      (to_float(option.getValue(), value) && std::isfinite(value) &&
       (!isPositive || (value > 0 && std::isnormal(value)))))
    return Error::success();
  return makeInputError("{0} is {1}, but must be a finite number{2}",
                        option.spell(), quote(option.getValue()),
                        isPositive ? " above zero" : "");
}

Expected<MoeActivation> MoeOptions::resolveActivation() const {
  using Kind = MoeActivation::Kind;
  static constexpr std::array forms{
      MoeActivation{Kind::Swiglu},
      MoeActivation{Kind::Swiglu, 7.0F, 1.702F, 1},
      MoeActivation{Kind::StepSwiglu, 7.0F},
      MoeActivation{Kind::Situ, std::nullopt, 4, 25},
      MoeActivation{Kind::Geglu},
      MoeActivation{Kind::SquaredRelu}};
  auto index = static_cast<size_t>(activation.getValue());
  MoeActivation form = forms[index];
  bool isSitu = form.kind == Kind::Situ;
  bool hasLimit = form.kind == Kind::Swiglu || form.kind == Kind::StepSwiglu;
  bool hasFactors = form.kind == Kind::Swiglu || isSitu;
  if (const Option *option = findGivenOption(
          {hasLimit ? nullptr : &limit, hasFactors ? nullptr : &alpha,
           hasFactors ? nullptr : &beta, isGated() ? nullptr : &order}))
    return makeInputError("activation '{0}' takes no {1}",
                          activation.getWords()[index].name, option->spell());

  if (limit.isGiven())
    if (Error error = readFloat(limit, true, form.limit.emplace()))
      return error;
  if (Error error = readFloat(alpha, true, form.alpha))
    return error;
  if (Error error = readFloat(beta, isSitu, form.beta))
    return error;
  return form;
}

Expected<MoeProblem> MoeOptions::resolve(const GemmSpec &gateUp,
                                         const GemmSpec &down,
                                         int64_t topK) const {
  MoeProblem moe{.gateUp = gateUp,
                 .down = down,
                 .topK = topK,
                 .order = order,
                 .weighting = weighting,
                 .mappedExperts = expertMap,
                 .addsShared = shared,
                 .isUnsummed = unsummed};
  moe.idType = idDtype.getIfGiven().value_or(moe.idType);
  moe.routerWeightType =
      routerWeightDtype.getIfGiven().value_or(moe.routerWeightType);
  if (routerWeightDtype.isGiven() && weighting == Weighting::None)
    return makeInputError("--router-weight-dtype does not go with --weight-on "
                          "none");
  if (expertMap.isGiven() && (expertMap < 1 || expertMap > maxExtent))
    return makeInputError("--expert-map is {0}, but must have from 1 to {1} "
                          "entries",
                          expertMap.getValue(), maxExtent);
  if (Error error = resolveActivation().moveInto(moe.activation))
    return error;
  if (Error error = readFloat(routedScale, false, moe.routedScale))
    return error;
  if (Error error = toError(moe.check()))
    return error;
  return moe;
}
