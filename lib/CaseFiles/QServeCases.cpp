//===- QServeCases.cpp - Cases of QServe's W4A8 ---------------------------===//

#include "CaseReader.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Layout/Upstream.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;
using Shape = CaseReader::Shape;
using enum ElementType;

/// Upstream types every byte as signed, whatever it holds.
static constexpr std::array byteTypes{S8, U8};

/// Everything but the weight's factors.
static Error describeProduct(CaseReader &reader, StringRef scheme,
                             const Variant &variant = {}) {
  if (Error error = reader.take(Operand::A, {"a"}, S8).takeError())
    return error;
  if (Error error = reader.take(Operand::B, {"qweight"}, byteTypes).takeError())
    return error;
  reader.m = reader.getShape(Operand::A)[0];
  int64_t n = reader.countCodes(0);
  int64_t k = reader.countCodes(1, 2);
  if (Error error = toError(checkSizes(reader.m, n, k)))
    return error;
  if (n % 32 != 0 || k % 32 != 0)
    return makeInputError("tensor 'qweight' has N = {0} and K = {1}, but "
                          "QServe's tiles need multiples of 32",
                          n, k);
  Problem &problem = reader.problem =
      findScheme(scheme)->getProblem(n, k, variant);
  problem.output = F16;
  reader.setLayout(Operand::B, upstream::getQServeCodes(k));
  if (Error error = reader.expectShape(Operand::A, Shape{reader.m, k}))
    return error;
  if (Error error =
          reader.takeRowValues(Operand::AScale, "a_scale", problem.a.scale))
    return error;
  return reader.describeOutput();
}

Error qgemm::describeQServeChannels(CaseReader &reader) {
  if (Error error = describeProduct(reader, "w4a8-channel"))
    return error;
  Problem &problem = reader.problem;
  for (auto [operand, name, factor] :
       {std::tuple{Operand::BScale, "w_scale", &problem.b.scale},
        {Operand::BOffset, "w_szero", &problem.b.offset},
        {Operand::ASums, "a_sum", &problem.a.sums}})
    if (Error error = reader.takeRowValues(operand, name, *factor))
      return error;

  // The scaled zero is subtracted, and an offset is added.
  CaseReader::Origin &origin = reader.getOrigin(Operand::BOffset);
  origin.convert = [&origin](const Matrix &offsets) {
    CaseReader::copyRows(*origin.tensor, offsets);
    for (int64_t row = 0; row < offsets.getLayout().rows; ++row)
      offsets.getRow(row).back() ^= 0x80;
    return Error::success();
  };
  // Rows cannot share a sum.
  return reader.expectShape(Operand::ASums, {{reader.m}, {reader.m, 1}});
}

Error qgemm::describeQServeGroups(CaseReader &reader) {
  Expected<int64_t> size =
      parseGroupSize(reader.getMetadata("group_size").value_or("128"));
  if (!size)
    return size.takeError();
  Blocking groups = perGroup(*size);
  if (Error error = describeProduct(reader, "w4a8-group", {.blocking = groups}))
    return error;
  Problem &problem = reader.problem;
  for (auto [operand, name] : {std::pair{Operand::BScale, "scale_i8"},
                               {Operand::BOffset, "zero_i8"}}) {
    if (Error error = reader.take(operand, {name}, byteTypes).takeError())
      return error;
    if (Error error = reader.expectShape(
            operand, Shape{groups.columns.countBlocks(problem.k), problem.n}))
      return error;
    reader.setLayout(operand, upstream::getQServeGroups(problem.n));
  }
  return reader.takeRowValues(Operand::BOuterScale, "w_scale",
                              problem.b.outerScale);
}
