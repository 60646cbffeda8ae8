//===- QuantizerCases.cpp - Cases that gate or quantise, with no GEMM --===//

#include "CaseReader.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;
using Shape = CaseReader::Shape;

static constexpr std::array inputTypes{ElementType::BF16, ElementType::F16};

/// Once the input is taken, and M is known.
static Error setProblem(CaseReader &reader, StringRef scheme, Variant variant) {
  if (Error error =
          reader.getType(Operand::A, inputTypes).moveInto(variant.activations))
    return error;
  int64_t width = reader.getShape(Operand::A).back();
  if (Error error = toError(checkSizes(0, 1, width)))
    return error;
  reader.problem = findScheme(scheme)->getProblem(width, width, variant);
  if (reader.problem.gate != GatedActivation::None && width % 2 != 0)
    return makeInputError(
        "tensor 'x' has rows of {0} values, which a gate cannot halve", width);
  return toError(checkSizes(reader.problem.getSignature(), reader.m));
}

/// `counts` names the tensor of each expert's live rows.
static Error describeStack(CaseReader &reader, StringRef scheme,
                           const QuantizerVariant &quantizer,
                           StringRef counts) {
  if (Error error = reader.take(Operand::A, {"x"}, inputTypes, 3).takeError())
    return error;
  const Shape &shape = reader.getShape(Operand::A);
  reader.m = shape[1];
  if (Error error = setProblem(reader, scheme,
                               {.moeLayout = MoeLayout::Masked,
                                .experts = shape[0],
                                .quantizer = quantizer}))
    return error;
  return reader.takeGroups(counts);
}

static Error describeCast(CaseReader &reader, Blocking blocking) {
  StringRef recipe = reader.getMetadata("recipe").value_or("a");
  if (!is_contained({"a", "b", "ue8m0"}, recipe))
    return makeInputError("recipe is {0}, but must be a, b or ue8m0",
                          quote(recipe));
  if (Error error = reader.take(Operand::A, {"x"}, inputTypes).takeError())
    return error;
  reader.m = reader.getShape(Operand::A).front();
  return setProblem(
      reader, "quant-fp8",
      {.quantizer = {.blocking = blocking,
                     .recipe = recipe == "a" ? Recipe::InverseAmax
                                             : Recipe::InverseScale,
                     .powerOfTwo = recipe == "ue8m0",
                     .floor = 1e-4F}});
}

Error qgemm::describeRowCast(CaseReader &reader) {
  return describeCast(reader, perGroup(128));
}

Error qgemm::describeSquareCast(CaseReader &reader) {
  return describeCast(reader, perBlock);
}

Error qgemm::describeSiluMul(CaseReader &reader) {
  if (Error error = reader.require(Operand::A, {"x"}))
    return error;
  ArrayRef<int64_t> shape = reader.getShape(Operand::A);
  if (shape.empty())
    return reader.expectRank(Operand::A, 2);
  reader.rowAxes = Shape(shape.drop_back());
  reader.m = 1;
  // An empty tensor can claim any extents.
  for (int64_t extent : shape.drop_back())
    if (MulOverflow(reader.m, extent, reader.m))
      return makeInputError("tensor 'x' has more than {0} rows", maxExtent);
  return setProblem(reader, "silu-mul", {});
}

Error qgemm::describeSiluMulFp8(CaseReader &reader) {
  Expected<int64_t> groupSize =
      parseGroupSize(reader.getMetadata("group_size").value_or("128"));
  if (!groupSize)
    return groupSize.takeError();
  StringRef rounds = reader.getMetadata("scale_ue8m0").value_or("false");
  if (rounds != "true" && rounds != "false")
    return makeInputError("scale_ue8m0 is {0}, but must be true or false",
                          quote(rounds));
  return describeStack(
      reader, "silu-mul-fp8",
      {.blocking = perGroup(*groupSize), .powerOfTwo = rounds == "true"},
      "masked_m");
}

static Error describeGlobalScales(CaseReader &reader, StringRef scheme) {
  if (Error error = describeStack(reader, scheme,
                                  {.layout = ScaleLayout::Swizzled}, "mask"))
    return error;
  if (Error error =
          reader
              .take(Operand::GivenScale, {"global_scale"}, ElementType::F32, 1)
              .takeError())
    return error;
  return reader.expectShape(Operand::GivenScale, Shape{reader.problem.experts});
}

Error qgemm::describeNvfp4(CaseReader &reader) {
  return describeGlobalScales(reader, "quant-nvfp4");
}

Error qgemm::describeSiluMulNvfp4(CaseReader &reader) {
  return describeGlobalScales(reader, "silu-mul-nvfp4");
}
