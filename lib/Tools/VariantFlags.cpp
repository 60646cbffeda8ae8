//===- VariantFlags.cpp - The flags that change a scheme ------------------===//

#include "VariantFlags.h"

#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;
using cl::desc;

VariantFlags::VariantFlags()
    : actDtype(
          "act-dtype",
          desc("With a weight-only or an FP8 scheme: the activations' type"),
          cl::values(
              clEnumValN(ElementType::BF16, "bf16",
                         "bfloat16 (default for weight-only)"),
              clEnumValN(ElementType::F16, "f16", "half precision"),
              clEnumValN(ElementType::E4M3, "e4m3", "FP8 (default for FP8)"),
              clEnumValN(ElementType::E5M2, "e5m2", "FP8 of wider range"))),
      weightDtype(
          "weight-dtype",
          desc("With FP8 activations and weights: the weights' type"),
          cl::values(
              clEnumValN(ElementType::E4M3, "e4m3", "FP8 (default)"),
              clEnumValN(ElementType::E5M2, "e5m2", "FP8 of wider range"))),
      actGranularity(
          "act-granularity",
          desc("With 8-bit activations: what has a scale, and a zero point"),
          cl::values(
              clEnumValN(Granularity::Tensor, "tensor", "all the activations"),
              clEnumValN(Granularity::Row, "token", "each row"))),
      actZeroPoint(
          "act-zero-point",
          desc("With int8 activations: subtract an integer from their codes")),
      scaleDtype(
          "scale-dtype",
          desc("With quantized weights: their float scales' type"),
          cl::values(clEnumValN(ElementType::BF16, "bf16", "bfloat16"),
                     clEnumValN(ElementType::F16, "f16", "half precision"),
                     clEnumValN(ElementType::F32, "f32", "single precision"))),
      groupSize("group-size", cl::value_desc("G"),
                desc("With integer weights or a weight-only scheme: the "
                     "columns that share a scale, or -1 for a whole channel")),
      granularity(
          "granularity",
          desc("With quantized weights: what has a scale, instead of groups"),
          cl::values(
              clEnumValN(Granularity::Tensor, "tensor", "the whole weight"),
              clEnumValN(Granularity::Row, "channel", "each row"),
              clEnumValN(Granularity::Block, "block", "each 128 x 128 block"))),
      zeroPoint(
          "zero-point", cl::init(ZeroPoint::None),
          desc("With integer weights: how codes are centred"),
          cl::values(
              clEnumValN(ZeroPoint::None, "none", "signed codes (default)"),
              clEnumValN(ZeroPoint::Integer, "int",
                         "less an integer, as in GPTQ and AWQ"),
              clEnumValN(ZeroPoint::Float, "float", "less a float, as in HQQ"),
              clEnumValN(ZeroPoint::Offset, "offset",
                         "plus a float after scaling, as in tinygemm"))),
      actOrder("act-order", desc("With a weight-only scheme: a table gives "
                                 "each column's group")),
      transposed("transposed",
                 desc("With 16-bit activations: the backward product, of an "
                      "M x N matrix and the N x K weight")) {}

const cl::Option *VariantFlags::findGiven() const {
  for (const cl::Option *flag : std::initializer_list<const cl::Option *>{
           &actDtype, &weightDtype, &actGranularity, &actZeroPoint, &scaleDtype,
           &groupSize, &granularity, &zeroPoint, &actOrder, &transposed})
    if (flag->getNumOccurrences() != 0)
      return flag;
  return nullptr;
}

Error VariantFlags::checkFit(const Scheme &scheme) const {
  struct Need {
    bool isMet;
    StringRef what;
  };
  const Format &a = scheme.a;
  Format b = scheme.b.value_or(Format());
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

  struct Rule {
    const cl::Option &flag;
    Need need;
    /// The rule is for these values of the flag only, or else for all.
    StringRef values = "";
    bool applies = true;
  };
  using enum ZeroPoint;
  for (const auto &[flag, need, values, applies] :
       {Rule{actDtype, weightOnly, " bf16 or f16", !isFp8(actDtype)},
        Rule{actDtype, fp8, " e4m3 or e5m2", isFp8(actDtype)},
        Rule{weightDtype, bothFp8}, Rule{actGranularity, bytes},
        Rule{actZeroPoint, int8}, Rule{scaleDtype, quantized},
        Rule{groupSize, groups}, Rule{groupSize, noSums},
        Rule{granularity, quantized}, Rule{granularity, noOffset},
        Rule{zeroPoint, integers},
        Rule{zeroPoint, noOffset, " none", zeroPoint == None},
        Rule{zeroPoint, narrow, " int", zeroPoint == Integer},
        Rule{zeroPoint, floatScale, " int", zeroPoint == Integer},
        Rule{zeroPoint, wide, " float or offset",
             zeroPoint == Float || zeroPoint == Offset},
        Rule{actOrder, weightOnly}, Rule{transposed, wide}})
    if (flag.getNumOccurrences() != 0 && applies && !need.isMet)
      return makeInputError(
          "--{0}{1} needs {2}, which scheme '{3}' does not have", flag.ArgStr,
          values, need.what, scheme.name);
  return Error::success();
}

Expected<std::optional<Blocking>> VariantFlags::resolveBlocking() const {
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

Expected<Variant> VariantFlags::resolve(const Scheme &scheme) const {
  if (Error error = checkFit(scheme))
    return error;
  Variant variant{.zeroPoint = zeroPoint,
                  .actOrder = actOrder,
                  .transposed = transposed,
                  .activationZero = actZeroPoint};
  if (actDtype.isGiven())
    variant.activations = actDtype;
  if (weightDtype.isGiven())
    variant.weights = weightDtype;
  if (actGranularity.isGiven())
    variant.activationBlocking =
        actGranularity == Granularity::Tensor ? perTensor : perRow;
  if (scaleDtype.isGiven())
    variant.scaleType = scaleDtype;
  if (Error error = resolveBlocking().moveInto(variant.blocking))
    return error;
  Format weight = scheme.getProblem(1, 1, variant).b;
  if (actOrder && weight.scale && weight.scale->blocking.columns.isWhole())
    return makeInputError("--act-order needs groups; give --group-size");
  return variant;
}
