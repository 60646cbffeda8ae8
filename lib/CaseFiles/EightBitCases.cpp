//===- EightBitCases.cpp - Cases with 8-bit activations and weights -------===//

#include "CaseReader.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using Shape = CaseReader::Shape;

static constexpr std::array fp8Types{ElementType::E4M3, ElementType::E5M2};

static Error describeProduct(CaseReader &reader, StringRef scheme,
                             ArrayRef<ElementType> types,
                             MoeLayout moeLayout = MoeLayout::None) {
  Variant variant{.moeLayout = moeLayout};
  if (Error error = reader
                        .take(Operand::A, {"a"}, types,
                              moeLayout == MoeLayout::Masked ? 3 : 2)
                        .moveInto(variant.activations))
    return error;
  if (Error error = reader
                        .take(Operand::B, {"b"}, types,
                              moeLayout == MoeLayout::None ? 2 : 3)
                        .moveInto(variant.weights))
    return error;
  ArrayRef<int64_t> a = ArrayRef(reader.getShape(Operand::A)).take_back(2);
  ArrayRef<int64_t> b = ArrayRef(reader.getShape(Operand::B)).take_back(2);
  if (a[1] != b[1])
    return makeInputError("K is {0} in tensor 'a', but {1} in tensor 'b'", a[1],
                          b[1]);
  if (moeLayout != MoeLayout::None)
    variant.experts = reader.getShape(Operand::B).front();
  reader.m = a[0];
  if (Error error = toError(checkSizes(a[0], b[0], b[1])))
    return error;
  reader.problem = findScheme(scheme)->getProblem(b[0], b[1], variant);
  if (Error error =
          toError(checkSizes(reader.problem.getSignature(), reader.m)))
    return error;
  if (Error error =
          reader.expectShape(Operand::A, reader.stack(Operand::A, Shape(a))))
    return error;
  return reader.describeOutput();
}

/// Reads exponent bytes, four blocks of K to a word, with a word for each of
/// the codes' `rows`: I32 [blocks / 4, rows] for each plane.
static Error unpackExponents(const CaseReader::Origin &origin,
                             const Blocking &blocking, int64_t rows,
                             int64_t blocks, int64_t plane,
                             const Matrix &scales) {
  int64_t firstLine = plane * divideCeilSigned(blocks, 4);
  for (int64_t block = 0; block < blocks; ++block) {
    auto getExponent = [&](int64_t row) {
      int64_t word =
          (firstLine + block / 4) * origin.tensor->shape.back() + row;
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
    origin.convert = [=, &origin](const Matrix &scales) -> Error {
      for (int64_t plane = 0; plane < scales.getLayout().planes; ++plane)
        if (Error error = unpackExponents(origin, blocking, rows, blocks, plane,
                                          scales.getPlane(plane)))
          return error;
      return Error::success();
    };
    if (Error error = reader.getType(operand, ElementType::I32).takeError())
      return error;
    return reader.expectShape(
        operand,
        reader.stack(operand, {divideCeilSigned(blocks, 4), paddedRows}));
  } else {
    return reader.require(operand, name);
  }
  if (Error error =
          reader.getType(operand, CaseReader::floatTypes).moveInto(scale.type))
    return error;
  return reader.expectShape(operand, reader.stack(operand, shape));
}

static Error describeBlocks(CaseReader &reader, MoeLayout moeLayout) {
  if (Error error = describeProduct(reader, "fp8-block", fp8Types, moeLayout))
    return error;
  Problem &problem = reader.problem;
  if (Error error = describeBlockScale(reader, Operand::AScale,
                                       *problem.a.scale, reader.m))
    return error;
  return describeBlockScale(reader, Operand::BScale, *problem.b.scale,
                            problem.n);
}

Error qgemm::describeBlockGemm(CaseReader &reader) {
  return describeBlocks(reader, MoeLayout::None);
}

Error qgemm::describeContiguousGemm(CaseReader &reader) {
  if (Error error = describeBlocks(reader, MoeLayout::Contiguous))
    return error;
  return reader.takeGroups("m_indices");
}

Error qgemm::describeMaskedGemm(CaseReader &reader) {
  if (Error error = describeBlocks(reader, MoeLayout::Masked))
    return error;
  return reader.takeGroups("masked_m");
}

Error qgemm::describeRowGemm(CaseReader &reader) {
  if (Error error = describeProduct(reader, "fp8", fp8Types))
    return error;
  Problem &problem = reader.problem;
  if (Error error =
          reader.takeRowValues(Operand::AScale, "a_scale", problem.a.scale))
    return error;
  return reader.takeRowValues(Operand::BScale, "b_scale", problem.b.scale);
}

Error qgemm::describeInt8Gemm(CaseReader &reader) {
  if (Error error = describeProduct(reader, "w8a8", ElementType::S8))
    return error;
  Problem &problem = reader.problem;
  if (Error error =
          reader.takeRowValues(Operand::AScale, "scale_a", problem.a.scale))
    return error;
  if (Error error =
          reader.takeRowValues(Operand::BScale, "scale_b", problem.b.scale))
    return error;
  if (!reader.find(Operand::AZero, "zero_a"))
    return Error::success();
  return reader.takeRowValues(Operand::AZero, "zero_a", problem.a.zero,
                              {ElementType::S8, ElementType::I32});
}
