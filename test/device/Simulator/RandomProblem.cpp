//===- RandomProblem.cpp - Small products of any formats ------------------===//

#include "RandomProblem.h"

#include "qgemm/Frontend/Schemes.h"

#include "llvm/Support/MathExtras.h"

using namespace qgemm;
using namespace qgemm::test;

int64_t test::drawExtent(Dice &dice, int64_t most) {
  int64_t extent = 1 + dice.below(dice.oneIn(5) ? 24 : most);
  return llvm::alignTo(extent, dice.pick({1, 4, 16, 16, 128}));
}

static ElementType drawFloatType(Dice &dice) {
  return dice.pick({ElementType::BF16, ElementType::F16, ElementType::F32});
}

/// An origin is a multiple of `step`.
static BlockAxis drawAxis(Dice &dice, std::initializer_list<int64_t> sizes,
                          int64_t step) {
  BlockAxis axis{dice.pick(sizes)};
  if (!axis.isWhole() && dice.oneIn(4)) {
    step = std::max<int64_t>(step, dice.pick({1, 8, 16}));
    axis.origin = dice.below(axis.size) / step * step;
  }
  return axis;
}

static ElementType drawFp8Type(Dice &dice) {
  return dice.oneIn(3) ? ElementType::E5M2 : ElementType::E4M3;
}

static Format drawFormat(Dice &dice, ElementType codes,
                         std::initializer_list<int64_t> rowSizes,
                         bool changesAlongK) {
  Format format;
  format.codes = codes;
  // Unscaled sums of integers would overflow F16.
  if (isFp8(codes) && dice.oneIn(12))
    return format;
  Scale &scale = format.scale.emplace();
  scale.type = dice.oneIn(3) ? drawFloatType(dice) : ElementType::F32;
  scale.blocking.rows = drawAxis(dice, rowSizes, 1);
  if (changesAlongK)
    scale.blocking.columns =
        drawAxis(dice, {128, 128, 128, 32, 64, 256, BlockAxis::whole}, 32);
  scale.blocking.columnMajor = dice.oneIn(2);
  if (dice.oneIn(6))
    format.outerScale = Scale{drawFloatType(dice), Blocking{}};
  return format;
}

static Problem drawByteProblem(Dice &dice, ElementType a, ElementType b,
                               bool changesAlongK) {
  Problem problem;
  problem.n = drawExtent(dice, 400);
  problem.k = drawExtent(dice, 1200);
  problem.a =
      drawFormat(dice, a, {1, 1, 1, 1, 128, BlockAxis::whole}, changesAlongK);
  problem.b = drawFormat(dice, b, {128, 128, 128, 64, 1, 1, BlockAxis::whole},
                         changesAlongK);
  return problem;
}

static Problem drawFp8Problem(Dice &dice) {
  bool changesAlongK = !dice.oneIn(3);
  ElementType a = drawFp8Type(dice);
  Problem problem = drawByteProblem(dice, a, drawFp8Type(dice), changesAlongK);
  problem.fastAccumulation = !changesAlongK && dice.oneIn(3);
  return problem;
}

static Problem drawW8A8Problem(Dice &dice) {
  using enum ElementType;
  bool changesAlongK = dice.oneIn(3);
  Problem problem = drawByteProblem(dice, S8, S8, changesAlongK);
  if (!changesAlongK && dice.oneIn(2))
    problem.a.zero = Scale{dice.pick({I32, S8}), problem.a.scale->blocking};
  return problem;
}

static Problem drawW4A8Problem(Dice &dice) {
  const Scheme &scheme =
      *findScheme(dice.pick({"w4a8-channel", "w4a8-group", "w4a8-fp8"}));
  int64_t rows = drawExtent(dice, 400);
  Problem problem = scheme.getProblem(rows, drawExtent(dice, 1200));
  Format &b = problem.b;
  if (!b.scale->blocking.columns.isWhole())
    b.scale->blocking.columns =
        drawAxis(dice, {128, 128, 128, 32, 64, 256}, 32);
  if (b.offset)
    b.offset->blocking = b.scale->blocking;
  if (dice.oneIn(3))
    problem.a.scale->type = drawFloatType(dice);
  if (b.offset)
    return problem;

  // Float scales on groups suit any 8-bit activations, and integer zeros.
  problem.a.codes = dice.oneIn(4) ? ElementType::S8 : drawFp8Type(dice);
  b.scale->type = drawFloatType(dice);
  if (dice.oneIn(4)) {
    b.codes = ElementType::U4;
    b.zero = Scale{b.codes, b.scale->blocking};
  }
  return problem;
}

static Problem drawFoldedProblem(Dice &dice) {
  int64_t rows = drawExtent(dice, 400);
  Problem problem =
      findScheme("mxfp4-fp8")->getProblem(rows, drawExtent(dice, 1200));
  problem.a.codes = drawFp8Type(dice);
  BlockAxis &blocks = problem.a.scale->blocking.columns;
  blocks = drawAxis(dice, {128, 128, 32, 256, BlockAxis::whole}, 1);
  problem.b.scale->blocking.columns.origin = blocks.origin % 32;
  return problem;
}

/// Some variant of a scheme with 16-bit activations.
static Problem drawWideProblem(Dice &dice) {
  const Scheme &scheme = *findScheme(
      dice.oneIn(3)
          ? dice.pick({"w2a16", "w3a16", "w5a16", "w6a16", "w7a16", "nf4-a16"})
          : dice.pick({"w4a16", "w4a16", "w8a16", "w8a16-fp8", "nvfp4-a16",
                       "mxfp4-a16", "f16", "bf16"}));
  Variant variant{.transposed = dice.oneIn(4)};
  if (scheme.b->scale)
    variant.activations = dice.pick({ElementType::F16, ElementType::BF16});
  if (scheme.b->scale && scheme.b->codes != ElementType::E2M1) {
    if (dice.oneIn(3))
      variant.scaleType = drawFloatType(dice);
    variant.blocking = Blocking{
        drawAxis(dice, {1, 1, 1, 1, 128, BlockAxis::whole}, 1),
        drawAxis(dice, {128, 128, 64, 32, 16, 256, 96, BlockAxis::whole}, 1)};
  }
  if (isInteger(scheme.b->codes)) {
    using enum ZeroPoint;
    variant.zeroPoint = dice.pick({None, Integer, Float, Offset});
    BlockAxis groups = variant.blocking->columns;
    variant.actOrder = !groups.isWhole() && groups.origin == 0 && dice.oneIn(4);
    if (variant.actOrder && dice.oneIn(2))
      variant.groupCount = dice.pick({2, 7, 20, 64});
  }
  int64_t rows = drawExtent(dice, 400);
  return scheme.getProblem(rows, drawExtent(dice, 800), variant);
}

static Problem drawProduct(Dice &dice) {
  Problem problem = dice.pick({drawFp8Problem, drawFp8Problem, drawWideProblem,
                               drawWideProblem, drawW8A8Problem,
                               drawW4A8Problem, drawFoldedProblem})(dice);
  if (dice.oneIn(3))
    problem.bias = drawFloatType(dice);
  problem.output = drawFloatType(dice);
  problem.constantWeights = dice.oneIn(2);
  return problem;
}

static Problem drawAlignments(Dice &dice, Problem problem) {
  for (Operand operand : problem.getSignature().getOperands())
    if (dice.oneIn(8) && !(problem.needsPacking() && isWeight(operand)))
      problem.alignments[static_cast<size_t>(operand)] =
          std::max(dice.pick({1, 4, 16}),
                   getByteWidth(problem.getStorage(operand, 1).type));
  return problem;
}

Problem test::drawProblem(Dice &dice) {
  return drawAlignments(dice, drawProduct(dice));
}

/// One that can end a GEMM, unless it is `alone`.
static std::optional<Quantization> drawQuantization(Dice &dice, bool alone) {
  const Scheme &scheme = *findScheme(
      dice.pick({"quant-fp8", "silu-mul-fp8", "quant-int8", "quant-nvfp4"}));
  QuantizerVariant changes;
  if (alone && dice.oneIn(5))
    changes.sums = drawFloatType(dice);
  if (scheme.quantization->hasGlobalScale()) {
    changes.layout = dice.pick({ScaleLayout::Plain, ScaleLayout::Swizzled});
  } else if (dice.oneIn(6)) {
    changes.isStatic = true;
  } else {
    changes.blocking = perGroup(dice.pick({16, 32, 64, 128, 128}));
    if (alone && dice.oneIn(2))
      changes.blocking =
          dice.pick({perRow, perGroup(512), changes.sums ? perRow : perBlock});
    changes.powerOfTwo = dice.oneIn(3);
    if (changes.powerOfTwo && dice.oneIn(2))
      changes.layout = ScaleLayout::Packed;
    else
      changes.blocking->columnMajor = dice.oneIn(2);
  }
  if (isFp8(scheme.quantization->codes))
    changes.codes = drawFp8Type(dice);
  auto how = scheme.getProblem(2, 2, {.quantizer = changes}).quantization;
  // A scale for each row would need the whole of it.
  if (how && how->isStatic() && !alone)
    how->scale = std::nullopt;
  return how;
}

static void drawEnding(Dice &dice, Problem &problem) {
  problem.output = dice.pick({ElementType::BF16, ElementType::F16});
  problem.gate = dice.pick({GatedActivation::None, GatedActivation::Silu,
                            GatedActivation::RoundedSilu});
  if (problem.gate == GatedActivation::None || !dice.oneIn(3))
    problem.quantization = drawQuantization(dice, !problem.hasGemm);
  int step =
      problem.quantization && problem.quantization->codes == ElementType::E2M1
          ? 2
          : 1;
  if (problem.hasGemm && problem.hasNarrowWeights())
    step = FragmentOrder::side;
  problem.n = llvm::alignTo(
      problem.n,
      int64_t{step} * (problem.gate == GatedActivation::None ? 1 : 2));
}

Problem test::drawLayerPart(Dice &dice) {
  Problem problem;
  if (dice.oneIn(3)) {
    problem = findScheme("silu-mul")->getProblem(0, drawExtent(dice, 3000));
    drawEnding(dice, problem);
    problem.k = problem.n;
    problem.a.codes = problem.output;
    problem.moeLayout = dice.pick({MoeLayout::None, MoeLayout::Masked});
  } else {
    problem = drawProduct(dice);
    problem.moeLayout = dice.pick(
        {MoeLayout::Contiguous, MoeLayout::Masked, MoeLayout::Ragged});
    if (!problem.transposed && dice.oneIn(2)) {
      drawEnding(dice, problem);
      if (dice.oneIn(2))
        problem.moeLayout = MoeLayout::None;
    }
  }
  if (problem.moeLayout != MoeLayout::None)
    problem.experts = dice.pick({1, 2, 3, 5});
  // More experts than a warp has lanes.
  if (hasCounts(problem.moeLayout) && problem.n * problem.k < 4096)
    problem.experts = 40;
  return drawAlignments(dice, problem);
}
