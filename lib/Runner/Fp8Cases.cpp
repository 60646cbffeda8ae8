//===- Fp8Cases.cpp - Cases with FP8 activations --------------------------===//

#include "CaseReader.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using Shape = CaseReader::Shape;

static Error describeProduct(CaseReader &reader, StringRef scheme) {
  for (Operand codes : {Operand::A, Operand::B}) {
    if (Error error = reader.require(codes, {getName(codes)}))
      return error;
    if (Error error = reader.getType(codes, ElementType::E4M3).takeError())
      return error;
    if (Error error = reader.expectRank(codes, 2))
      return error;
  }
  const Shape &a = reader.getShape(Operand::A);
  const Shape &b = reader.getShape(Operand::B);
  if (a[1] != b[1])
    return makeInputError("K is {0} in tensor 'a', but {1} in tensor 'b'", a[1],
                          b[1]);
  if (Error error = toError(checkSizes(a[0], b[0], b[1])))
    return error;
  reader.m = a[0];
  reader.problem = findScheme(scheme)->getProblem(b[0], b[1]);
  return reader.describeOutput();
}

/// Reads exponent bytes, four blocks of K to a word, with a word for each of
/// the codes' `rows`: I32 [blocks / 4, rows].
static Error unpackExponents(const CaseReader::Origin &origin,
                             const Blocking &blocking, int64_t rows,
                             int64_t blocks, const Matrix &scales) {
  for (int64_t block = 0; block < blocks; ++block) {
    auto getExponent = [&](int64_t row) {
      int64_t word = block / 4 * origin.tensor->shape[1] + row;
      return origin.tensor->bytes.bytes_begin()[4 * word + block % 4] - 127;
    };
    for (int64_t row = 0; row < rows; ++row) {
      int64_t rowBlock = blocking.rows.getBlock(row);
      if (getExponent(row) != getExponent(rowBlock * blocking.rows.size))
        return makeInputError("tensor '{0}' changes at row {1}, inside a block",
                              origin.name, row);
      float scale = std::ldexp(1.0F, getExponent(row));
      if (blocking.columnMajor)
        scales.set(block, rowBlock, scale);
      else
        scales.set(rowBlock, block, scale);
    }
  }
  return Error::success();
}

static Error describeBlockScale(CaseReader &reader, Operand operand,
                                Scale &scale, int64_t rows) {
  Blocking &blocking = scale.blocking;
  int64_t blocks = blocking.columns.countBlocks(reader.problem.k);
  int64_t paddedRows = alignTo(rows, 4);
  StringRef name = getName(operand);
  Shape shape;
  if (reader.find(operand, name)) {
    blocking.columnMajor = false;
    shape = {blocking.rows.countBlocks(rows), blocks};
  } else if (operand == Operand::AScale &&
             reader.find(operand, name + "_tma")) {
    shape = {blocks, paddedRows};
  } else if (reader.find(operand, name + "_packed")) {
    CaseReader::Origin &origin = reader.getOrigin(operand);
    origin.convert = [=, &origin](const Matrix &scales) {
      return unpackExponents(origin, blocking, rows, blocks, scales);
    };
    if (Error error = reader.getType(operand, ElementType::I32).takeError())
      return error;
    return reader.expectShape(operand,
                              Shape{divideCeilSigned(blocks, 4), paddedRows});
  } else {
    return reader.require(operand, name);
  }
  if (Error error =
          reader.getType(operand, CaseReader::floatTypes).moveInto(scale.type))
    return error;
  return reader.expectShape(operand, shape);
}

Error qgemm::describeBlockGemm(CaseReader &reader) {
  if (Error error = describeProduct(reader, "fp8-block"))
    return error;
  Problem &problem = reader.problem;
  if (Error error = describeBlockScale(reader, Operand::AScale,
                                       *problem.a.scale, reader.m))
    return error;
  return describeBlockScale(reader, Operand::BScale, *problem.b.scale,
                            problem.n);
}

static Error describeRowScale(CaseReader &reader, Operand operand, Scale &scale,
                              int64_t rows) {
  if (Error error = reader.require(operand, {getName(operand)}))
    return error;
  if (Error error =
          reader.getType(operand, CaseReader::floatTypes).moveInto(scale.type))
    return error;
  if (Error error =
          reader.expectShape(operand, {{rows}, {rows, 1}, {1}, {1, 1}, {}}))
    return error;
  const Shape &shape = reader.getShape(operand);
  scale.blocking = shape.empty() || shape[0] != rows ? perTensor : perRow;
  return Error::success();
}

Error qgemm::describeRowGemm(CaseReader &reader) {
  if (Error error = describeProduct(reader, "fp8"))
    return error;
  Problem &problem = reader.problem;
  if (Error error =
          describeRowScale(reader, Operand::AScale, *problem.a.scale, reader.m))
    return error;
  return describeRowScale(reader, Operand::BScale, *problem.b.scale, problem.n);
}
