//===- VariantFlags.cpp - The flags that change a scheme ------------------===//

#include "VariantFlags.h"

#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;
using cl::desc;

VariantFlags::VariantFlags()
    : actDtype("act-dtype",
               desc("With a weight-only scheme: the activations' type"),
               cl::values(
                   clEnumValN(ElementType::BF16, "bf16", "bfloat16 (default)"),
                   clEnumValN(ElementType::F16, "f16", "half precision"))),
      scaleDtype(
          "scale-dtype", desc("With a weight-only scheme: the scales' type"),
          cl::values(clEnumValN(ElementType::BF16, "bf16", "bfloat16"),
                     clEnumValN(ElementType::F16, "f16", "half precision"),
                     clEnumValN(ElementType::F32, "f32", "single precision"))),
      groupSize("group-size", cl::value_desc("G"),
                desc("With a weight-only scheme: the columns that share a "
                     "scale, or -1 for a whole channel")),
      granularity(
          "granularity",
          desc(
              "With a weight-only scheme: what has a scale, instead of groups"),
          cl::values(
              clEnumValN(Granularity::Tensor, "tensor", "the whole weight"),
              clEnumValN(Granularity::Channel, "channel", "each row"),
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
           &actDtype, &scaleDtype, &groupSize, &granularity, &zeroPoint,
           &actOrder, &transposed})
    if (flag->getNumOccurrences() != 0)
      return flag;
  return nullptr;
}

Error VariantFlags::checkFit(const Scheme &scheme) const {
  struct Need {
    bool isMet;
    StringRef what;
  };
  Need weightOnly{scheme.getProblem(1, 1).needsPacking(),
                  "quantized weights under 16-bit activations"};
  Need integers{isInteger(scheme.b.codes), "integer weights"};
  Need wide{getBitWidth(scheme.a.codes) == 16, "16-bit activations"};
  using Rule = std::pair<const cl::Option &, Need>;
  for (auto [flag, need] :
       {Rule{actDtype, weightOnly}, Rule{scaleDtype, weightOnly},
        Rule{groupSize, weightOnly}, Rule{granularity, weightOnly},
        Rule{actOrder, weightOnly}, Rule{zeroPoint, integers},
        Rule{transposed, wide}})
    if (flag.getNumOccurrences() != 0 && !need.isMet)
      return makeInputError("--{0} needs {1}, which scheme '{2}' does not have",
                            flag.ArgStr, need.what, scheme.name);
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
  Variant variant{
      .zeroPoint = zeroPoint, .actOrder = actOrder, .transposed = transposed};
  if (actDtype.isGiven())
    variant.activations = actDtype;
  if (scaleDtype.isGiven())
    variant.scaleType = scaleDtype;
  if (Error error = resolveBlocking().moveInto(variant.blocking))
    return error;
  Format weight = scheme.getProblem(1, 1, variant).b;
  if (actOrder && weight.scale && weight.scale->blocking.columns.isWhole())
    return makeInputError("--act-order needs groups; give --group-size");
  return variant;
}
