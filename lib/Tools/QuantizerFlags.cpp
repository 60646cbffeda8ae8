//===- QuantizerFlags.cpp - The flags for gates and quantisers ------------===//

#include "QuantizerFlags.h"

#include "FlagRules.h"

using namespace llvm;
using namespace qgemm;
using cl::desc;

QuantizerFlags::QuantizerFlags()
    : ending("ending", cl::init(Ending::None),
             desc("With a product: what follows it in its kernel"),
             cl::values(clEnumValN(Ending::Gate, "silu-mul",
                                   "the first half of a row gates the second"),
                        clEnumValN(Ending::GateToFp8, "silu-mul-fp8",
                                   "the same, then quantised to FP8"))),
      granularity(
          "quant-granularity", desc("With a quantiser: what has a scale"),
          cl::values(
              clEnumValN(Granularity::Group, "group",
                         "each 128 values of a row"),
              clEnumValN(Granularity::Token, "token", "each row"),
              clEnumValN(Granularity::Block, "block", "each 128 x 128 block"),
              clEnumValN(Granularity::Static, "static",
                         "everything; it is an input"))),
      layout(
          "scale-layout", desc("With a quantiser: how its scales lie"),
          cl::values(
              clEnumValN(Layout::RowMajor, "row-major", "as the values do"),
              clEnumValN(Layout::ColumnMajor, "column-major",
                         "transposed, and aligned for TMA"),
              clEnumValN(Layout::Packed, "packed", "exponents, four to a word"),
              clEnumValN(Layout::Swizzled, "swizzled",
                         "NVFP4's tiles of 128 x 4"))),
      powerOfTwo(
          "power-of-two",
          desc("With a quantiser: round scales up to powers of two (UE8M0)")),
      recipe("recipe", desc("With a quantiser: how a value x is scaled"),
             cl::values(clEnumValN(Recipe::InverseScale, "inverse-scale",
                                   "x * (1 / scale)"),
                        clEnumValN(Recipe::InverseAmax, "inverse-amax",
                                   "x * ((1 / amax) * top)"),
                        clEnumValN(Recipe::Ratio, "ratio", "x * (top / amax)"),
                        clEnumValN(Recipe::Divide, "divide", "x / scale"))),
      rowSums(
          "row-sums",
          desc("With a quantiser: also write each row's sum, as W4A8 needs")) {}

const cl::Option *QuantizerFlags::findGiven() const {
  return qgemm::findGiven(
      {&ending, &granularity, &layout, &powerOfTwo, &recipe, &rowSums});
}

Error QuantizerFlags::checkFit(const Scheme &scheme,
                               const std::optional<Quantization> &how) const {
  Need quantizer{how.has_value(), "a quantiser"};
  Need twoLevels{how && how->hasGlobalScale(), "a global scale"};
  Need oneLevel{how && !twoLevels.isMet,
                "a quantiser with one level of scales"};
  return checkRules(
      scheme.name,
      {{ending, {scheme.multiplies(), "a product"}},
       {granularity, oneLevel},
       {layout, quantizer},
       {layout, oneLevel, " packed", layout == Layout::Packed},
       {layout, twoLevels, " swizzled", layout == Layout::Swizzled},
       {powerOfTwo, oneLevel},
       {recipe, oneLevel},
       {rowSums, quantizer}});
}

Error QuantizerFlags::checkConflicts(const QuantizerVariant &changes) const {
  if (granularity.isGiven() && granularity != Granularity::Group &&
      changes.blocking)
    return makeInputError(
        "--group-size goes only with --quant-granularity group");
  bool needsAmax = recipe.isGiven() &&
                   (recipe == Recipe::InverseAmax || recipe == Recipe::Ratio);
  if (granularity == Granularity::Static) {
    const cl::Option *flag =
        qgemm::findGiven({&layout, &powerOfTwo, needsAmax ? &recipe : nullptr});
    if (flag || changes.scaleType)
      return makeInputError("{0} is for scales that are worked out, but "
                            "--quant-granularity is static",
                            flag ? spell(*flag) : "--scale-dtype");
  }
  if (layout == Layout::Packed && changes.scaleType)
    return makeInputError(
        "--scale-layout packed leaves no choice of --scale-dtype");
  if (needsAmax && (powerOfTwo || layout == Layout::Packed))
    return makeInputError(
        "scales that are powers of two need --recipe inverse-scale or divide");
  return Error::success();
}

Error QuantizerFlags::apply(const Scheme &scheme, Variant &variant) const {
  variant.ending = ending;
  std::optional<Quantization> how =
      scheme.getProblem(2, 2, variant).quantization;
  QuantizerVariant &changes = variant.quantizer;
  if (Error error = checkFit(scheme, how))
    return error;
  if (Error error = checkConflicts(changes))
    return error;
  if (!how || !how->scale)
    return Error::success();

  changes.isStatic = granularity == Granularity::Static;
  changes.powerOfTwo = powerOfTwo;
  if (recipe.isGiven())
    changes.recipe = recipe;
  if (rowSums)
    changes.sums = changes.scaleType.value_or(ElementType::F32);
  if (granularity.isGiven() && !changes.isStatic && !changes.blocking)
    changes.blocking =
        std::array{perGroup(128), perRow,
                   perBlock}[static_cast<size_t>(granularity.getValue())];
  if (layout.isGiven()) {
    using enum ScaleLayout;
    changes.layout = std::array{
        Plain, Plain, Packed, Swizzled}[static_cast<size_t>(layout.getValue())];
    changes.blocking = changes.blocking.value_or(how->scale->blocking);
    changes.blocking->columnMajor = layout == Layout::ColumnMajor;
  }
  return Error::success();
}
