//===- VariantOptions.cpp - Options that change a scheme ------------------===//

#include "qgemm/Options/VariantOptions.h"

#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;

VariantOptions::VariantOptions(OptionList &list)
    : actDtype(list, "act-dtype", "With 16-bit or FP8 activations: their type",
               {{ElementType::BF16, "bf16", "bfloat16 (default for 16 bits)"},
                {ElementType::F16, "f16", "half precision"},
                {ElementType::E4M3, "e4m3", "FP8 (default for FP8)"},
                {ElementType::E5M2, "e5m2", "FP8 of wider range"}}),
      weightDtype(list, "weight-dtype",
                  "With FP8 activations and weights: the weights' type",
                  {{ElementType::E4M3, "e4m3", "FP8 (default)"},
                   {ElementType::E5M2, "e5m2", "FP8 of wider range"}}),
      actGranularity(
          list, "act-granularity",
          "With 8-bit activations: what has a scale, and a zero point",
          {{Granularity::Tensor, "tensor", "all the activations"},
           {Granularity::Row, "token", "each row"}}),
      actZeroPoint(
          list, "act-zero-point",
          "With int8 activations: subtract an integer from their codes"),
      actScaleDtype(list, "act-scale-dtype",
                    "With 8-bit activations: the type of their scales and sums",
                    floatTypes),
      scaleDtype(
          list, "scale-dtype",
          "With quantized weights or a quantiser: the float scales' type",
          floatTypes),
      groupSize(
          list, "group-size", "G",
          "With integer weights, a weight-only scheme or a quantiser: the "
          "columns that share a scale, or -1 for a whole row"),
      granularity(list, "granularity",
                  "With quantized weights: what has a scale, instead of groups",
                  {{Granularity::Tensor, "tensor", "the whole weight"},
                   {Granularity::Row, "channel", "each row"},
                   {Granularity::Block, "block", "each 128 x 128 block"}}),
      zeroPoint(
          list, "zero-point", "With integer weights: how codes are centred",
          {{ZeroPoint::None, "none", "signed codes (default)"},
           {ZeroPoint::Integer, "int", "less an integer, as in GPTQ and AWQ"},
           {ZeroPoint::Float, "float", "less a float, as in HQQ"},
           {ZeroPoint::Offset, "offset",
            "plus a float after scaling, as in tinygemm"}}),
      actOrder(list, "act-order",
               "With a weight-only scheme: a table gives "
               "each column's group"),
      groupCount(list, "group-count", "COUNT",
                 "With --act-order: the weight is a slice along K of a layer "
                 "with so many groups") {}

const Option *VariantOptions::findGiven() const {
  return findGivenOption({&weightDtype, &actZeroPoint, &scaleDtype, &groupSize,
                          &granularity, &zeroPoint, &actOrder, &groupCount});
}

Error VariantOptions::changeActivations(Problem &problem) const {
  Format &a = problem.a;
  Need wide{getBitWidth(a.codes) == 16, "16-bit activations"};
  Need scaled{a.scale.has_value(), "scaled activations"};
  if (Error error = checkRules(
          "", {Rule{actDtype, wide, " bf16 or f16", !isFp8(actDtype)},
               Rule{actDtype,
                    {isFp8(a.codes), "FP8 activations"},
                    " e4m3 or e5m2",
                    isFp8(actDtype)},
               Rule{actGranularity, scaled}, Rule{actScaleDtype, scaled}}))
    return error;
  if (actDtype.isGiven()) {
    // What had their 16-bit type follows them.
    for (ElementType *type : {&problem.output, &problem.b.codes})
      if (wide.isMet && *type == a.codes)
        *type = actDtype;
    a.codes = actDtype;
  }
  for (std::optional<Scale> *factor : {&a.scale, &a.zero})
    if (*factor && actGranularity.isGiven())
      (*factor)->blocking =
          actGranularity == Granularity::Tensor ? perTensor : perRow;
  for (std::optional<Scale> *factor : {&a.scale, &a.sums})
    if (*factor && actScaleDtype.isGiven())
      (*factor)->type = actScaleDtype;
  return Error::success();
}

Error VariantOptions::checkFitWithoutProduct(const Scheme &scheme) const {
  Need product{false, "a GEMM"};
  const std::optional<Quantization> &how = scheme.quantization;
  Need scales{how && !how->hasGlobalScale(),
              "a quantiser with one level of scales"};
  return checkRules(scheme.name,
                    {{actDtype, product, " e4m3 or e5m2", isFp8(actDtype)},
                     {weightDtype, product},
                     {actGranularity, product},
                     {actZeroPoint, product},
                     {actScaleDtype, product},
                     {scaleDtype, scales},
                     {groupSize, {how.has_value(), "a quantiser"}},
                     {granularity, product},
                     {zeroPoint, product},
                     {actOrder, product}});
}

Error VariantOptions::checkFit(const Scheme &scheme) const {
  if (!scheme.b)
    return checkFitWithoutProduct(scheme);
  const Format &a = scheme.a;
  const Format &b = *scheme.b;
  Need wide{getBitWidth(a.codes) == 16, "16-bit activations"};
  Need bytes{!wide.isMet, "8-bit activations"};
  Need int8{isInteger(a.codes), "int8 activations"};
  Need fp8{isFp8(a.codes), "FP8 activations"};
  Need bothFp8{fp8.isMet && isFp8(b.codes), "FP8 activations and weights"};
  Need quantized{b.scale.has_value(), "quantized weights"};
  Need weightOnly{wide.isMet && quantized.isMet,
                  "quantized weights under 16-bit activations"};
  Need integers{isInteger(b.codes), "integer weights"};
  Need groups{weightOnly.isMet || integers.isMet,
              "integer weights, or quantized ones under 16-bit activations"};
  Need noSums{!a.sums, "scales that may change along K"};
  Need noOffset{!b.offset, "weights without an offset of their own"};
  Need floatScale{!b.scale || !isInteger(b.scale->type),
                  "one level of float scales"};
  Need narrow{getBitWidth(b.codes) < getBitWidth(a.codes),
              "weights narrower than the activations"};

  using enum ZeroPoint;
  return checkRules(
      scheme.name,
      {Rule{actDtype, weightOnly, " bf16 or f16", !isFp8(actDtype)},
       Rule{actDtype, fp8, " e4m3 or e5m2", isFp8(actDtype)},
       Rule{weightDtype, bothFp8}, Rule{actGranularity, bytes},
       Rule{actScaleDtype, bytes}, Rule{actZeroPoint, int8},
       Rule{scaleDtype, quantized}, Rule{groupSize, groups},
       Rule{groupSize, noSums}, Rule{granularity, quantized},
       Rule{granularity, noOffset}, Rule{zeroPoint, integers},
       Rule{zeroPoint, noOffset, " none", zeroPoint == None},
       Rule{zeroPoint, narrow, " int", zeroPoint == Integer},
       Rule{zeroPoint, floatScale, " int", zeroPoint == Integer},
       Rule{zeroPoint, wide, " float or offset",
            zeroPoint == Float || zeroPoint == Offset},
       Rule{actOrder, weightOnly}});
}

Expected<std::optional<Blocking>> VariantOptions::resolveBlocking() const {
  if (groupSize.isGiven() && granularity.isGiven())
    return makeInputError("give --group-size or --granularity, but not both");
  if (granularity.isGiven())
    return std::array{perTensor, perRow,
                      perBlock}[static_cast<size_t>(granularity.getValue())];
  if (!groupSize.isGiven())
    return std::nullopt;
  if (groupSize == -1)
    return perRow;
  if (groupSize < 1 || groupSize > maxExtent)
    return makeInputError("--group-size is {0}, but must be from 1 to {1}, or "
                          "-1 for a whole channel",
                          groupSize.getValue(), maxExtent);
  return perGroup(groupSize);
}

Expected<Variant> VariantOptions::resolve(const Scheme &scheme,
                                          int64_t k) const {
  if (Error error = checkFit(scheme))
    return error;
  if (groupCount.isGiven() && !actOrder)
    return makeInputError("--group-count goes only with --act-order");
  Variant variant{.zeroPoint = zeroPoint,
                  .actOrder = actOrder,
                  .groupCount = groupCount,
                  .activationZero = actZeroPoint};
  variant.activations = actDtype.getIfGiven();
  variant.weights = weightDtype.getIfGiven();
  if (actGranularity.isGiven())
    variant.activationBlocking =
        actGranularity == Granularity::Tensor ? perTensor : perRow;
  variant.scaleType = scaleDtype.getIfGiven();
  if (Error error = resolveBlocking().moveInto(variant.blocking))
    return error;
  if (!scheme.hasGemm()) {
    std::swap(variant.quantizer.blocking, variant.blocking);
    std::swap(variant.quantizer.scaleType, variant.scaleType);
    return variant;
  }
  Format weight = scheme.getProblem(1, 1, variant).b;
  BlockAxis groups = weight.scale.value_or(Scale()).blocking.columns;
  if (actOrder && groups.isWhole())
    return makeInputError("--act-order needs groups; give --group-size");
  if (groupCount > maxGroupCount)
    return makeInputError("--group-count is {0}, but the limit is {1}",
                          groupCount.getValue(), maxGroupCount);
  if (groupCount.isGiven() && groupCount < groups.countBlocks(k))
    return makeInputError("--group-count is {0}, but K = {1} alone fills {2}",
                          groupCount.getValue(), k, groups.countBlocks(k));
  return variant;
}
