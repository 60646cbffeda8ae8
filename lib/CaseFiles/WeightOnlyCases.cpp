//===- WeightOnlyCases.cpp - Cases with 16-bit activations ----------------===//

#include "CaseReader.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Layout/Upstream.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;
using Shape = CaseReader::Shape;
using enum ElementType;

static constexpr std::array halfTypes{BF16, F16};

/// Everything but the formats of a weight of `n` x `k` codes.
static Error describeProduct(CaseReader &reader, ElementType codes, int64_t n,
                             int64_t k) {
  StringRef transposed = reader.getMetadata("transposed").value_or("false");
  if (!transposed.equals_insensitive("true") &&
      !transposed.equals_insensitive("false"))
    return makeInputError("transposed is {0}, but must be true or false",
                          quote(transposed));
  if (Error error = toError(checkSizes(0, n, k)))
    return error;

  Problem &problem = reader.problem;
  problem.transposed = transposed.equals_insensitive("true");
  problem.n = problem.transposed ? k : n;
  problem.k = problem.transposed ? n : k;
  problem.b.codes = codes;
  if (Error error =
          reader.take(Operand::A, {"a"}, halfTypes).moveInto(problem.a.codes))
    return error;
  problem.output = problem.a.codes;
  reader.m = reader.getShape(Operand::A)[0];
  if (Error error = toError(checkSizes(reader.m, problem.n, problem.k)))
    return error;
  if (Error error = reader.expectShape(Operand::A, Shape{reader.m, problem.k}))
    return error;
  return reader.describeOutput();
}

/// From the metadata, or else from the count of groups in the scales' tensor.
static Expected<int64_t> getGroupSize(CaseReader &reader) {
  if (std::optional<StringRef> text = reader.getMetadata("group_size"))
    return parseGroupSize(*text);
  int64_t k = reader.problem.getWeightColumns();
  int64_t groups = reader.getShape(Operand::BScale)[0];
  if (groups == 0 || k % groups != 0)
    return makeInputError("tensor '{0}' has {1} groups, which do not divide "
                          "K = {2}; give group_size in the metadata",
                          reader.getOrigin(Operand::BScale).name, groups, k);
  return k / groups;
}

/// A value for each group of each channel, in a tensor of shape [groups, N]
/// and then `trailing`. The scale comes first.
static Expected<Scale> describeGroups(CaseReader &reader, Operand operand,
                                      StringRef name,
                                      ArrayRef<ElementType> types,
                                      ArrayRef<int64_t> trailing = {}) {
  Scale scale;
  if (Error error = reader.take(operand, name, types, 2 + trailing.size())
                        .moveInto(scale.type))
    return error;
  Expected<int64_t> size = getGroupSize(reader);
  if (!size)
    return size.takeError();
  int64_t k = reader.problem.getWeightColumns();
  scale.blocking = *size >= k ? perRow : perGroup(*size);
  Shape shape{scale.blocking.columns.countBlocks(k),
              reader.problem.getWeightRows()};
  append_range(shape, trailing);
  if (Error error = reader.expectShape(operand, shape))
    return error;
  return scale;
}

Error qgemm::describeHqq(CaseReader &reader) {
  Expected<ElementType> pairs = reader.take(Operand::B, {"w_packed"}, {U8, S8});
  if (!pairs)
    return pairs.takeError();
  int64_t n = reader.countCodes(1);
  if (Error error = describeProduct(reader, *pairs == U8 ? U4 : S4, n,
                                    reader.countCodes(0, 2)))
    return error;
  reader.setLayout(Operand::B, upstream::getHqqCodes(n));

  Format &weight = reader.problem.b;
  for (auto [operand, name, factor] :
       {std::tuple{Operand::BScale, "scales", &weight.scale},
        {Operand::BZero, "zeros", &weight.zero}}) {
    if (Error error =
            describeGroups(reader, operand, name, CaseReader::floatTypes)
                .moveInto(*factor))
      return error;
    reader.setLayout(
        operand, upstream::getChannelsLast(getBitWidth((*factor)->type), n));
  }
  return Error::success();
}

Error qgemm::describeTinygemm(CaseReader &reader) {
  if (Error error = reader.take(Operand::B, {"w_packed"}, U8).takeError())
    return error;
  int64_t n = reader.countCodes(0);
  int64_t k = reader.countCodes(1, 2);
  if (Error error = describeProduct(reader, S4, n, k))
    return error;
  reader.setLayout(Operand::B, upstream::getTinygemmCodes(k));

  Format &weight = reader.problem.b;
  if (Error error = describeGroups(reader, Operand::BScale, "scales_and_zeros",
                                   halfTypes, 2)
                        .moveInto(weight.scale))
    return error;
  weight.offset = weight.scale;
  reader.getOrigin(Operand::BOffset) = reader.getOrigin(Operand::BScale);
  reader.setLayout(Operand::BScale, upstream::getTinygemmScales(n));
  reader.setLayout(Operand::BOffset, upstream::getTinygemmOffsets(n));
  return Error::success();
}

static Error describeFp8Codes(CaseReader &reader) {
  if (Error error = reader.require(Operand::B, {"w", "w_packed", "w_marlin"}))
    return error;
  std::string name = reader.getOrigin(Operand::B).name;
  if (Error error =
          reader.take(Operand::B, {name}, name == "w" ? E4M3 : I32).takeError())
    return error;
  int64_t width = reader.countCodes(1);
  if (name != "w_marlin") {
    int64_t k = reader.countCodes(0, name == "w" ? 1 : 4);
    if (Error error = describeProduct(reader, E4M3, width, k))
      return error;
    reader.setLayout(Operand::B, name == "w"
                                     ? upstream::getChannelsLast(8, width)
                                     : upstream::getGptqCodes(8, width));
    return Error::success();
  }
  if (width % 256 != 0)
    return makeInputError("tensor 'w_marlin' has {0} columns, but Marlin's "
                          "tiles need a multiple of 256",
                          width);
  if (Error error =
          describeProduct(reader, E4M3, width / 4, reader.countCodes(0, 16)))
    return error;
  reader.setLayout(Operand::B, upstream::getMarlinCodes(width / 4));
  return Error::success();
}

Error qgemm::describeFp8WeightOnly(CaseReader &reader) {
  if (Error error = describeFp8Codes(reader))
    return error;
  int64_t n = reader.problem.getWeightRows();
  Scale &scale = reader.problem.b.scale.emplace(Scale{.blocking = perRow});
  if (Error error = reader.require(Operand::BScale, {"scale", "scale_marlin"}))
    return error;
  if (Error error = reader.getType(Operand::BScale, CaseReader::floatTypes)
                        .moveInto(scale.type))
    return error;
  if (reader.getOrigin(Operand::BScale).name == "scale_marlin") {
    if (n % 32 != 0)
      return makeInputError("tensor 'scale_marlin' needs N to be a multiple of "
                            "32, but N = {0}",
                            n);
    reader.setLayout(Operand::BScale,
                     upstream::getMarlinScales(getBitWidth(scale.type)));
  }
  return reader.expectShape(Operand::BScale, {{1, n}, {n}});
}
