//===- ReadGemm.cpp - What a matmul and its operands say ------------------===//

#include "ReadGemm.h"

#include "Supported.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qgemm;

using Values = std::map<Operand, Value>;

static FailureOr<ElementType> readType(Value value, Operand operand,
                                       Values &values) {
  values[operand] = value;
  ArrayRef<ElementType> supported = getSupportedTypes(operand);
  std::optional<ElementType> type =
      findElementType(getElementTypeOrSelf(value));
  if (type && llvm::is_contained(supported, *type))
    return *type;
  InFlightDiagnostic error = emitError(value.getLoc());
  error << getName(operand) << " is " << getElementTypeOrSelf(value)
        << ", but kernels are generated only for ";
  llvm::interleaveComma(supported, error, [&](ElementType candidate) {
    error << getType(value.getContext(), candidate);
  });
  return error;
}

static LogicalResult readFormat(Value matrix, Operand codes, Format &format,
                                Values &values) {
  using enum Operand;
  auto source = matrix.getDefiningOp<DequantizeOp>();
  FailureOr<ElementType> type =
      readType(source ? source.getCodes() : matrix, codes, values);
  if (failed(type))
    return failure();
  format.codes = *type;
  if (!source)
    return success();

  bool ofA = codes == A;
  if (ofA && (source.getOffset() || source.getGroupIndex()))
    return source.emitOpError(
        "can give an offset or a group_index only to weights");
  format.hasGroupIndex = bool(source.getGroupIndex());
  format.groupCount = source.countUnevenGroups();
  if (format.hasGroupIndex)
    values[BGroupIndex] = source.getGroupIndex();

  auto read = [&](Value factor, BlockAttr block, Operand operand,
                  std::optional<Scale> &scale) {
    if (!block)
      return true;
    scale = Scale{getElementType(factor), block.getBlocking()};
    return succeeded(readType(factor, operand, values));
  };
  return success(read(source.getScale(), source.getScaleBlock(),
                      ofA ? AScale : BScale, format.scale) &&
                 read(source.getOuterScale(), source.getOuterBlockAttr(),
                      ofA ? AOuterScale : BOuterScale, format.outerScale) &&
                 read(source.getZero(), source.getZeroBlockAttr(),
                      ofA ? AZero : BZero, format.zero) &&
                 read(source.getOffset(), source.getOffsetBlockAttr(), BOffset,
                      format.offset));
}

FailureOr<GemmSpec> qgemm::readGemm(MatmulOp matmul, Values &values) {
  GemmSpec gemm;
  gemm.n = getColumns(matmul);
  gemm.k = getColumns(matmul.getA());
  gemm.output = getElementType(matmul);
  gemm.transposed = matmul.getTransposed();
  gemm.fastAccumulation = matmul.getFastAccumulation();
  gemm.batchInvariant = matmul.getBatchInvariant();
  gemm.experts = countExperts(matmul.getB()).value_or(1);
  if (Value index = matmul.getRowExperts()) {
    gemm.moeLayout = MoeLayout::Contiguous;
    values[Operand::Groups] = index;
  }
  if (Value counts = matmul.getLiveRows()) {
    gemm.moeLayout =
        countExperts(matmul.getA()) ? MoeLayout::Masked : MoeLayout::Ragged;
    values[Operand::Groups] = counts;
  }
  if (Value tokens = matmul.getRowTokens()) {
    gemm.topK = static_cast<int>(getColumns(tokens));
    values[Operand::Ids] = tokens;
  }
  if (Value bias = matmul.getBias()) {
    gemm.bias = getElementType(bias);
    values[Operand::Bias] = bias;
  }
  if (Value sums = matmul.getRowSums()) {
    gemm.a.sums = Scale{getElementType(sums), {.rows = {1}, .columns = {}}};
    values[Operand::ASums] = sums;
  }
  if (failed(readFormat(matmul.getA(), Operand::A, gemm.a, values)) ||
      failed(readFormat(matmul.getB(), Operand::B, gemm.b, values)))
    return failure();
  if (std::string reason = checkFormats(gemm); !reason.empty())
    return matmul.emitOpError(reason);
  return gemm;
}
