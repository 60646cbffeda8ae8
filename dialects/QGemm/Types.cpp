//===- Types.cpp - A GEMM's operands as types --------------------------===//

#include "QGemm/QGemm.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qgemm;

Type qgemm::getType(MLIRContext *context, ElementType type) {
  switch (type) {
  case ElementType::E4M3:
    return Float8E4M3FNType::get(context);
  case ElementType::E5M2:
    return Float8E5M2Type::get(context);
  case ElementType::E2M1:
    return Float4E2M1FNType::get(context);
  case ElementType::E8M0:
    return Float8E8M0FNUType::get(context);
  case ElementType::NF4:
    return NF4Type::get(context);
  case ElementType::I32:
  case ElementType::I64:
    return IntegerType::get(context, getBitWidth(type));
  case ElementType::F16:
    return Float16Type::get(context);
  case ElementType::BF16:
    return BFloat16Type::get(context);
  case ElementType::F32:
    return Float32Type::get(context);
  default:
    return IntegerType::get(context, getBitWidth(type),
                            isSignedInteger(type) ? IntegerType::Signed
                                                  : IntegerType::Unsigned);
  }
}

std::optional<ElementType> qgemm::findElementType(Type type) {
  for (ElementType candidate :
       llvm::enum_seq_inclusive(ElementType::E4M3, ElementType::I64,
                                llvm::force_iteration_on_noniterable_enum))
    if (getType(type.getContext(), candidate) == type)
      return candidate;
  return std::nullopt;
}

ElementType qgemm::getElementType(Value tensor) {
  return findElementType(getElementTypeOrSelf(tensor))
      .value_or(ElementType::F32);
}

std::optional<Broadcast> qgemm::findBroadcast(ArrayRef<int64_t> shape,
                                              ArrayRef<int64_t> whole) {
  if (shape.size() > whole.size() ||
      (shape.size() == 3 && shape[0] != whole[0]))
    return std::nullopt;
  // In a stack, only a stack has rows.
  bool hasRows = shape.size() == whole.size() && shape.size() >= 2 &&
                 shape.drop_back().back() == whole.drop_back().back();
  bool hasColumns = !shape.empty() && shape.back() == whole.back();
  if (shape.size() == 1 && whole.size() == 2 && !hasColumns &&
      shape[0] == whole[0])
    return Broadcast{true, false};
  if ((!hasRows && shape.size() >= 2 && shape.drop_back().back() != 1) ||
      (!hasColumns && !shape.empty() && shape.back() != 1))
    return std::nullopt;
  return Broadcast{hasRows, hasColumns};
}

Type qgemm::getDequantizedType(Type codes) {
  auto tensor = dyn_cast<RankedTensorType>(codes);
  return tensor ? tensor.clone(Float32Type::get(codes.getContext())) : codes;
}

int64_t qgemm::getRows(Value matrix) {
  return cast<ShapedType>(matrix.getType()).getShape().drop_back().back();
}

int64_t qgemm::getColumns(Value matrix) {
  return cast<ShapedType>(matrix.getType()).getShape().back();
}

std::optional<int64_t> qgemm::countExperts(Value matrix) {
  auto type = cast<ShapedType>(matrix.getType());
  return type.getRank() == 3 ? std::optional(type.getDimSize(0)) : std::nullopt;
}
