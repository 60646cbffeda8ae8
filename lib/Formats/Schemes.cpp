//===- Schemes.cpp - Named sets of formats --------------------------------===//

#include "qgemm/Formats/Schemes.h"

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

static constexpr std::array schemes{
    Scheme{
        "fp8-block",
        scaled(E4M3, F32, {.rows = {1}, .columns = {128}, .columnMajor = true}),
        scaled(E4M3, F32, perBlock)},
    Scheme{"fp8", scaled(E4M3, F32, perRow), scaled(E4M3, F32, perRow)},
    Scheme{"w8a8", scaled(S8, F32, perRow), scaled(S8, F32, perRow)},
    Scheme{"w4a8-channel",
           {.codes = S8,
            .scale = Scale{F16, perRow},
            .outerScale = {},
            .sums = Scale{F16, perRow}},
           {.codes = U4,
            .scale = Scale{F16, perRow},
            .outerScale = {},
            .offset = Scale{F16, perRow}}},
    Scheme{"w4a8-group",
           scaled(S8, F16, perRow),
           {.codes = U4,
            .scale = Scale{U8, perGroup(128)},
            .outerScale = Scale{F16, perRow},
            .offset = Scale{S8, perGroup(128)}}},
    Scheme{"w4a8-fp8", scaled(E4M3, F32, perRow),
           scaled(S4, BF16, perGroup(128))},
    Scheme{"w4a16", plain(BF16), scaled(S4, BF16, perGroup(128))},
    Scheme{"w8a16", plain(BF16), scaled(S8, BF16, perGroup(128))},
    Scheme{"w8a16-fp8", plain(BF16), scaled(E4M3, BF16, perRow)},
    Scheme{"nvfp4-a16",
           plain(BF16),
           {E2M1, Scale{E4M3, perGroup(16)}, Scale{F32, perTensor}}},
    Scheme{"mxfp4-a16", plain(BF16), scaled(E2M1, E8M0, perGroup(32))},
    Scheme{"f16", plain(F16), plain(F16)},
    Scheme{"bf16", plain(BF16), plain(BF16)},
};

static void addZeroPoint(Format &format, ZeroPoint kind, Scale floats) {
  assert(kind == ZeroPoint::None || isInteger(format.codes));
  if (kind == ZeroPoint::Offset)
    format.offset = floats;
  if (kind != ZeroPoint::Integer && kind != ZeroPoint::Float)
    return;
  format.codes = getBitWidth(format.codes) == 4 ? U4 : U8;
  format.zero =
      kind == ZeroPoint::Float ? floats : Scale{format.codes, floats.blocking};
}

Problem Scheme::getProblem(int64_t rows, int64_t columns,
                           const Variant &variant) const {
  Problem problem;
  problem.transposed = variant.transposed;
  problem.n = variant.transposed ? columns : rows;
  problem.k = variant.transposed ? rows : columns;
  problem.a = a;
  problem.b = b;
  problem.a.codes = variant.activations.value_or(a.codes);
  if (getBitWidth(problem.a.codes) == 16)
    problem.output = problem.a.codes;
  problem.b.codes = variant.weights.value_or(b.codes);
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
  return problem;
}

std::span<const Scheme> qgemm::getSchemes() { return schemes; }

const Scheme *qgemm::findScheme(std::string_view name) {
  const auto *found = std::ranges::find(schemes, name, &Scheme::name);
  return found == schemes.end() ? nullptr : found;
}
