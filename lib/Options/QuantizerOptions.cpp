//===- QuantizerOptions.cpp - Options of gates and quantisers -------------===//

#include "qgemm/Options/QuantizerOptions.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

QuantizerOptions::QuantizerOptions(OptionList &list)
    : ending(list, "ending", "With a GEMM: what follows it in its kernel",
             {{Ending::Gate, "silu-mul",
               "the first half of a row gates the second"},
              {Ending::GateToFp8, "silu-mul-fp8",
               "the same, then quantised to FP8"}}),
      granularity(
          list, "quant-granularity", "With a quantiser: what has a scale",
          {{Granularity::Group, "group", "each 128 values of a row"},
           {Granularity::Token, "token", "each row"},
           {Granularity::Block, "block", "each 128 x 128 block"},
           {Granularity::Static, "static", "everything; it is an input"},
           {Granularity::Tensor, "tensor",
            "everything; a first kernel finds it"}}),
      layout(list, "scale-layout", "With a quantiser: how its scales lie",
             {{Layout::RowMajor, "row-major", "as the values do"},
              {Layout::ColumnMajor, "column-major",
               "transposed, and aligned for TMA"},
              {Layout::Packed, "packed", "exponents, four to a word"},
              {Layout::Swizzled, "swizzled", "NVFP4's tiles of 128 x 4"}}),
      powerOfTwo(list, "power-of-two",
                 "With a quantiser: round scales up to powers of two (UE8M0)"),
      recipe(list, "recipe", "With a quantiser: how a value x is scaled",
             {{Recipe::InverseScale, "inverse-scale", "x * (1 / scale)"},
              {Recipe::InverseAmax, "inverse-amax", "x * ((1 / amax) * top)"},
              {Recipe::Ratio, "ratio", "x * (top / amax)"},
              {Recipe::Divide, "divide", "x / scale"}}),
      rowSums(list, "row-sums",
              "With a quantiser: also write each row's sum, as W4A8 needs"),
      sumCodes(list, "sum-codes",
               "With --row-sums: sum the codes times their scale, and not the "
               "values"),
      floor(list, "floor", "F",
            "With a quantiser: the least that a block's largest magnitude "
            "counts as"),
      ceiling(list, "ceiling", "C",
              "With a quantiser: the most that it counts as"),
      asymmetric(list, "asymmetric",
                 "With an int8 quantiser: also write a zero point for each "
                 "row") {}

const Option *QuantizerOptions::findGiven() const {
  return findGivenOption({&ending, &granularity, &layout, &powerOfTwo, &recipe,
                          &rowSums, &sumCodes, &floor, &ceiling, &asymmetric});
}

Error QuantizerOptions::checkFit(const Scheme &scheme,
                                 const std::optional<Quantization> &how) const {
  Need quantizer{how.has_value(), "a quantiser"};
  Need twoLevels{how && how->hasGlobalScale(), "a global scale"};
  Need oneLevel{how && !twoLevels.isMet,
                "a quantiser with one level of scales"};
  return checkRules(
      scheme.name,
      {{ending, {scheme.hasGemm(), "a GEMM"}},
       {granularity, oneLevel},
       {layout, quantizer},
       {layout, oneLevel, " packed", layout == Layout::Packed},
       {layout, twoLevels, " swizzled", layout == Layout::Swizzled},
       {powerOfTwo, oneLevel},
       {recipe, oneLevel},
       {rowSums, quantizer},
       {sumCodes, quantizer},
       {floor, oneLevel},
       {ceiling, oneLevel},
       {asymmetric, {how && isInteger(how->codes), "an int8 quantiser"}}});
}

Error QuantizerOptions::checkConflicts(const QuantizerVariant &changes) const {
  if (granularity.isGiven() && granularity != Granularity::Group &&
      changes.blocking)
    return makeInputError(
        "--group-size goes only with --quant-granularity group");
  bool needsAmax = recipe.isGiven() &&
                   (recipe == Recipe::InverseAmax || recipe == Recipe::Ratio);
  if (granularity == Granularity::Static) {
    const Option *option =
        findGivenOption({&layout, &powerOfTwo, &floor, &ceiling,
                         needsAmax ? &recipe : nullptr});
    if (option || changes.scaleType)
      return makeInputError("{0} is for scales that are worked out, but "
                            "--quant-granularity is static",
                            option ? option->spell() : "--scale-dtype");
  }
  if (granularity == Granularity::Tensor)
    if (const Option *option =
            findGivenOption({&layout, &powerOfTwo, &ceiling, &asymmetric,
                             needsAmax ? &recipe : nullptr});
        option || changes.scaleType)
      return makeInputError("{0} does not go with --quant-granularity tensor",
                            option ? option->spell() : "--scale-dtype");
  if (layout == Layout::Packed && changes.scaleType)
    return makeInputError(
        "--scale-layout packed leaves no choice of --scale-dtype");
  if (needsAmax && (powerOfTwo || layout == Layout::Packed))
    return makeInputError(
        "scales that are powers of two need --recipe inverse-scale or divide");
  return Error::success();
}

Error QuantizerOptions::apply(const Scheme &scheme, Variant &variant) const {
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
  changes.recipe = recipe.getIfGiven();
  changes.sumsCodes = sumCodes;
  changes.isPerTensor = granularity == Granularity::Tensor;
  changes.hasZero = asymmetric;
  for (auto [option, number] :
       {std::pair{&floor, &changes.floor}, {&ceiling, &changes.ceiling}})
    if (option->isGiven() && !to_float(option->getValue(), number->emplace()))
      return makeInputError("{0} is {1}, but must be a number", option->spell(),
                            quote(option->getValue()));
  if (rowSums)
    changes.sums = changes.scaleType.value_or(ElementType::F32);
  if (granularity.isGiven() && !changes.isStatic && !changes.isPerTensor &&
      !changes.blocking)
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
