//===- Types.cpp - A problem's operands as types --------------------------===//

#include "QGemm/QGemm.h"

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
  case ElementType::U4:
  case ElementType::U8:
    return IntegerType::get(context, getBitWidth(type), IntegerType::Unsigned);
  case ElementType::S4:
  case ElementType::S8:
    return IntegerType::get(context, getBitWidth(type), IntegerType::Signed);
  case ElementType::I32:
  case ElementType::I64:
    return IntegerType::get(context, getBitWidth(type));
  case ElementType::F16:
    return Float16Type::get(context);
  case ElementType::BF16:
    return BFloat16Type::get(context);
  case ElementType::F32:
    return Float32Type::get(context);
  }
  llvm_unreachable("unknown element type");
}

std::optional<ElementType> qgemm::findElementType(Type type) {
  for (ElementType candidate :
       llvm::enum_seq_inclusive(ElementType::E4M3, ElementType::I64,
                                llvm::force_iteration_on_noniterable_enum))
    if (getType(type.getContext(), candidate) == type)
      return candidate;
  return std::nullopt;
}

std::array<int64_t, 2> qgemm::getShape(const Problem &problem, Operand operand,
                                       int64_t m) {
  bool isDynamic = ShapedType::isDynamic(m);
  Storage least = problem.getStorage(operand, isDynamic ? 0 : m);
  Storage most = problem.getStorage(operand, isDynamic ? maxExtent : m);
  return {least.rows == most.rows ? most.rows : ShapedType::kDynamic,
          least.columns == most.columns ? most.columns : ShapedType::kDynamic};
}

RankedTensorType qgemm::getTensorType(MLIRContext *context,
                                      const Problem &problem, Operand operand,
                                      int64_t m) {
  SmallVector<int64_t> shape = llvm::to_vector(getShape(problem, operand, m));
  ElementType element = problem.getStorage(operand, 1).type;
  if (llvm::is_contained({Operand::BGroupIndex, Operand::Bias, Operand::Groups},
                         operand))
    shape.erase(shape.begin());
  if (operand == Operand::ASums || operand == Operand::OutSums)
    shape.pop_back();
  if (operand == Operand::Out && problem.quantization) {
    shape.back() = problem.getOutputColumns();
    element = problem.quantization->codes;
  }
  if (problem.hasPlanes(operand))
    shape.insert(shape.begin(), problem.experts);
  return RankedTensorType::get(shape, getType(context, element));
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
