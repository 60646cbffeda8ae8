//===- Schemes.cpp - Named sets of formats --------------------------------===//

#include "qgemm/Frontend/Schemes.h"

#include <algorithm>
#include <array>
#include <cassert>

using namespace qgemm;
using enum ElementType;

static constexpr Format plain(ElementType type) {
  return {type, std::nullopt, std::nullopt};
}

static constexpr Format scaled(ElementType codes, ElementType scale,
                               Blocking blocking) {
  return {codes, Scale{scale, blocking}, std::nullopt};
}

/// DeepSeek's activations.
static constexpr Format blockFp8 =
    scaled(E4M3, F32, {.rows = {1}, .columns = {128}, .columnMajor = true});

/// SGLang's, after its masked gate.
static constexpr Quantization gatedFp8{.scale = Scale{F32, perGroup(128)},
                                       .recipe = Recipe::Divide};
static constexpr Quantization nvfp4{.codes = E2M1,
                                    .scale = Scale{E4M3, perGroup(16)},
                                    .hasGivenScale = true,
                                    .layout = ScaleLayout::Swizzled};

static constexpr Scheme alone(std::string_view name, GatedActivation gate,
                              std::optional<Quantization> quantization) {
  return {name, plain(BF16), std::nullopt, gate, quantization};
}

static constexpr std::array schemes{
    Scheme{"fp8-block", blockFp8, scaled(E4M3, F32, perBlock)},
    Scheme{"fp8", scaled(E4M3, F32, perRow), scaled(E4M3, F32, perRow)},
    Scheme{"w8a8", scaled(S8, F32, perRow), scaled(S8, F32, perRow)},
    Scheme{"w4a8-channel",
           {.codes = S8,
            .scale = Scale{F16, perRow},
            .outerScale = {},
            .sums = Scale{F16, perRow}},
           Format{.codes = U4,
                  .scale = Scale{F16, perRow},
                  .outerScale = {},
                  .offset = Scale{F16, perRow}}},
    Scheme{"w4a8-group", scaled(S8, F16, perRow),
           Format{.codes = U4,
                  .scale = Scale{U8, perGroup(128)},
                  .outerScale = Scale{F16, perRow},
                  .offset = Scale{S8, perGroup(128)}}},
    Scheme{"w4a8", scaled(S8, F32, perRow), scaled(S4, BF16, perGroup(128))},
    Scheme{"w4a8-fp8", scaled(E4M3, F32, perRow),
           scaled(S4, BF16, perGroup(128))},
    Scheme{"mxfp4-fp8", blockFp8, scaled(E2M1, E8M0, perGroup(32))},
    Scheme{
        "mxfp8",
        scaled(E4M3, F32, {.rows = {1}, .columns = {32}, .columnMajor = true}),
        scaled(E4M3, E8M0, perGroup(32))},
    Scheme{"w4a16", plain(BF16), scaled(S4, BF16, perGroup(128))},
    Scheme{"w8a16", plain(BF16), scaled(S8, BF16, perGroup(128))},
    Scheme{"w2a16", plain(BF16), scaled(S2, BF16, perGroup(128))},
    Scheme{"w3a16", plain(BF16), scaled(S3, BF16, perGroup(128))},
    Scheme{"w5a16", plain(BF16), scaled(S5, BF16, perGroup(128))},
    Scheme{"w6a16", plain(BF16), scaled(S6, BF16, perGroup(128))},
    Scheme{"w7a16", plain(BF16), scaled(S7, BF16, perGroup(128))},
    Scheme{"nf4-a16", plain(BF16), scaled(NF4, F32, perGroup(64))},
    Scheme{"w8a16-fp8", plain(BF16), scaled(E4M3, BF16, perRow)},
    Scheme{"mxfp8-a16", plain(BF16), scaled(E4M3, E8M0, perGroup(32))},
    Scheme{"nvfp4-a16", plain(BF16),
           Format{E2M1, Scale{E4M3, perGroup(16)}, Scale{F32, perTensor}}},
    Scheme{"mxfp4-a16", plain(BF16), scaled(E2M1, E8M0, perGroup(32))},
    Scheme{"f16", plain(F16), plain(F16)},
    Scheme{"bf16", plain(BF16), plain(BF16)},
    alone("quant-fp8", GatedActivation::None,
          Quantization{.scale = Scale{F32, perGroup(128)},
                       .recipe = Recipe::InverseAmax,
                       .floor = 1e-4F}),
    alone("quant-int8", GatedActivation::None,
          Quantization{.codes = S8,
                       .scale = Scale{F32, perRow},
                       .recipe = Recipe::Ratio,
                       .tiesAway = true}),
    alone("quant-nvfp4", GatedActivation::None, nvfp4),
    alone("silu-mul", GatedActivation::Silu, std::nullopt),
    alone("silu-mul-fp8", GatedActivation::RoundedSilu, gatedFp8),
    alone("silu-mul-nvfp4", GatedActivation::Silu, nvfp4),
};

static void addZeroPoint(Format &format, ZeroPoint kind, Scale floats) {
  assert(kind == ZeroPoint::None || isInteger(format.codes));
  if (kind == ZeroPoint::Offset)
    format.offset = floats;
  if (kind != ZeroPoint::Integer && kind != ZeroPoint::Float)
    return;
  format.codes = getIntegerCodes(getBitWidth(format.codes), /*isSigned=*/false);
  format.zero =
      kind == ZeroPoint::Float ? floats : Scale{format.codes, floats.blocking};
}

static Quantization vary(Quantization how, const QuantizerVariant &variant) {
  how.codes = variant.codes.value_or(how.codes);
  how.sums = variant.sums;
  how.sumsCodes = variant.sumsCodes;
  how.tiesAway = variant.tiesAway.value_or(how.tiesAway && how.codes == S8);
  if (variant.isStatic) {
    how.makeStatic();
    how.layout = ScaleLayout::Plain;
    how.floor = Quantization().floor;
  }
  if (variant.isPerTensor)
    how.makePerTensor();
  how.hasZero = variant.hasZero;
  how.ceiling = variant.ceiling.value_or(how.ceiling);
  how.floor = variant.floor.value_or(how.floor);
  how.layout = variant.layout.value_or(how.layout);
  bool packs = how.layout == ScaleLayout::Packed;
  how.powerOfTwo = variant.powerOfTwo || packs;
  if (!how.isStatic())
    how.scale = {packs ? E8M0 : variant.scaleType.value_or(how.scale->type),
                 variant.blocking.value_or(how.scale->blocking)};
  if ((how.isStatic() || how.powerOfTwo || how.hasZero) &&
      how.recipe != Recipe::Divide)
    how.recipe = Recipe::InverseScale;
  how.recipe = variant.recipe.value_or(how.recipe);
  return how;
}

static void addEnding(Problem &problem, const Scheme &scheme,
                      const Variant &variant) {
  GatedActivation gate = scheme.gate;
  std::optional<Quantization> how = scheme.quantization;
  if (variant.ending == Ending::Gate)
    gate = GatedActivation::Silu;
  if (variant.ending == Ending::GateToFp8) {
    gate = GatedActivation::RoundedSilu;
    how = gatedFp8;
  }
  problem.gate = variant.gate.value_or(gate);
  if (how)
    problem.quantization = vary(*how, variant.quantizer);
}

Problem Scheme::getProblem(int64_t rows, int64_t columns,
                           const Variant &variant) const {
  Problem problem;
  problem.moeLayout = variant.moeLayout;
  problem.experts = variant.experts;
  addEnding(problem, *this, variant);
  problem.a = a;
  problem.a.codes = variant.activations.value_or(a.codes);
  if (getBitWidth(problem.a.codes) == 16)
    problem.output = problem.a.codes;
  if (!b) {
    problem.hasGemm = false;
    problem.n = problem.k = columns;
    return problem;
  }

  problem.transposed = variant.transposed;
  problem.n = variant.transposed ? columns : rows;
  problem.k = variant.transposed ? rows : columns;
  problem.b = *b;
  problem.b.codes = variant.weights.value_or(b->codes);
  if (problem.a.scale) {
    Blocking &blocking = problem.a.scale->blocking;
    blocking = variant.activationBlocking.value_or(blocking);
    if (variant.activationZero)
      problem.a.zero = Scale{I32, blocking};
  }
  if (!problem.b.scale)
    return problem;

  Scale &scale = *problem.b.scale;
  ElementType &floats = isInteger(scale.type) && problem.b.outerScale
                            ? problem.b.outerScale->type
                            : scale.type;
  floats =
      variant.scaleType.value_or(floats == a.codes ? problem.a.codes : floats);
  scale.blocking = variant.blocking.value_or(scale.blocking);
  if (variant.zeroPoint != ZeroPoint::None)
    problem.a.sums = problem.b.offset = std::nullopt;
  if (std::optional<Scale> &offset = problem.b.offset)
    offset = {isInteger(offset->type) ? offset->type : floats, scale.blocking};
  addZeroPoint(problem.b, variant.zeroPoint, scale);
  problem.b.hasGroupIndex = variant.actOrder;
  if (variant.groupCount > scale.blocking.columns.countBlocks(columns))
    problem.b.groupCount = variant.groupCount;
  return problem;
}

std::span<const Scheme> qgemm::getSchemes() { return schemes; }

const Scheme *qgemm::findScheme(std::string_view name) {
  const auto *found = std::ranges::find(schemes, name, &Scheme::name);
  return found == schemes.end() ? nullptr : found;
}
