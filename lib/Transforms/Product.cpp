//===- Product.cpp - A Problem in the qgemm dialect -----------------------===//

#include "qgemm/Transforms/Product.h"

#include "Supported.h"
#include "qgemm/Formats/Schemes.h"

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

std::array<int64_t, 2> qgemm::getShape(const Problem &problem,
                                       Operand operand) {
  Storage least = problem.getStorage(operand, 0);
  Storage most = problem.getStorage(operand, maxExtent);
  return {least.rows == most.rows ? most.rows : ShapedType::kDynamic,
          least.columns == most.columns ? most.columns : ShapedType::kDynamic};
}

bool qgemm::isConstant(const Problem &problem, Operand operand) {
  return problem.constantWeights && isWeight(operand);
}

bool qgemm::holdsProduct(func::FuncOp function) {
  return !function.isExternal() && !function.getOps<MatmulOp>().empty();
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {

class Reader {
public:
  Reader(func::FuncOp function, Problem &problem)
      : function(function), problem(problem) {
    problem.constantWeights = true;
  }

  LogicalResult readMatmul(MatmulOp matmul);

private:
  LogicalResult readFormat(Value matrix, Operand codes, Format &format);
  LogicalResult readScale(Value values, BlockAttr block, Operand operand,
                          std::optional<Scale> &scale);
  FailureOr<ElementType> readArgument(Value value, Operand operand);
  FailureOr<ElementType> readBuffer(Value value, Operand operand,
                                    Attribute alignment);

  func::FuncOp function;
  Problem &problem;
};

} // namespace

FailureOr<ElementType> Reader::readBuffer(Value value, Operand operand,
                                          Attribute alignment) {
  auto tensor = cast<RankedTensorType>(value.getType());
  if (tensor.getEncoding())
    return emitError(value.getLoc())
           << getName(operand) << " has an encoding, which is not supported";

  ArrayRef<ElementType> supported = getSupportedTypes(operand);
  std::optional<ElementType> type = findElementType(tensor.getElementType());
  if (!llvm::is_contained(supported, type)) {
    InFlightDiagnostic error = emitError(value.getLoc());
    error << getName(operand) << " is " << tensor.getElementType()
          << ", but kernels are generated only for ";
    llvm::interleaveComma(supported, error, [&](ElementType candidate) {
      error << getType(value.getContext(), candidate);
    });
    return error;
  }

  if (auto bytes = dyn_cast_if_present<IntegerAttr>(alignment)) {
    int given = static_cast<int>(bytes.getValue().getZExtValue());
    if (given < getByteWidth(*type))
      return emitError(value.getLoc())
             << getName(operand) << " has an alignment of " << given
             << ", less than one element";
    problem.alignments[static_cast<size_t>(operand)] = given;
  }
  return *type;
}

FailureOr<ElementType> Reader::readArgument(Value value, Operand operand) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return emitError(value.getLoc())
           << getName(operand) << " must be an argument of the function";
  unsigned index = argument.getArgNumber();
  if (isWeight(operand) &&
      !function.getArgAttr(index, QGemmDialect::constantName))
    problem.constantWeights = false;
  return readBuffer(value, operand,
                    function.getArgAttr(index, QGemmDialect::alignmentName));
}

LogicalResult Reader::readScale(Value values, BlockAttr block, Operand operand,
                                std::optional<Scale> &scale) {
  if (!values)
    return success();
  FailureOr<ElementType> type = readArgument(values, operand);
  if (succeeded(type))
    scale = Scale{*type, block.getBlocking()};
  return type;
}

/// Codes are followed by their scale, outer scale and zero.
static Operand offset(Operand codes, int distance) {
  return static_cast<Operand>(static_cast<int>(codes) + distance);
}

LogicalResult Reader::readFormat(Value matrix, Operand codes, Format &format) {
  auto source = matrix.getDefiningOp<DequantizeOp>();
  FailureOr<ElementType> type =
      readArgument(source ? source.getCodes() : matrix, codes);
  if (failed(type))
    return failure();
  format.codes = *type;
  if (!source)
    return success();
  if (failed(readScale(source.getScale(), source.getScaleBlock(),
                       offset(codes, 1), format.scale)) ||
      failed(readScale(source.getOuterScale(), source.getOuterBlockAttr(),
                       offset(codes, 2), format.outerScale)))
    return failure();

  if (codes == Operand::A && (source.getOffset() || source.getGroupIndex()))
    return source.emitOpError(
        "can give an offset or a group_index only to weights");
  format.hasGroupIndex = bool(source.getGroupIndex());
  return failure(
      failed(readScale(source.getZero(), source.getZeroBlockAttr(),
                       offset(codes, 3), format.zero)) ||
      failed(readScale(source.getOffset(), source.getOffsetBlockAttr(),
                       Operand::BOffset, format.offset)) ||
      (format.hasGroupIndex &&
       failed(readArgument(source.getGroupIndex(), Operand::BGroupIndex))));
}

LogicalResult Reader::readMatmul(MatmulOp matmul) {
  problem.n = matmul.getType().getDimSize(1);
  problem.k = matmul.getA().getType().getDimSize(1);
  problem.transposed = matmul.getTransposed();
  problem.fastAccumulation = matmul.getFastAccumulation();
  if (failed(readFormat(matmul.getA(), Operand::A, problem.a)) ||
      failed(readFormat(matmul.getB(), Operand::B, problem.b)))
    return failure();
  if (Value sums = matmul.getRowSums()) {
    FailureOr<ElementType> type = readArgument(sums, Operand::ASums);
    if (failed(type))
      return failure();
    problem.a.sums = Scale{*type, perRow};
  }
  if (std::string reason = checkFormats(problem); !reason.empty())
    return matmul.emitOpError(reason);
  if (Value bias = matmul.getBias()) {
    problem.bias = readArgument(bias, Operand::Bias);
    if (!problem.bias)
      return failure();
  }
  FailureOr<ElementType> output =
      readBuffer(matmul.getResult(), Operand::Out,
                 function.getResultAttr(0, QGemmDialect::alignmentName));
  if (succeeded(output))
    problem.output = *output;
  return output;
}

FailureOr<Product> qgemm::readProduct(func::FuncOp function) {
  Operation *exit = function.getBody().hasOneBlock()
                        ? function.front().getTerminator()
                        : nullptr;
  auto matmul =
      isa_and_present<func::ReturnOp>(exit) && exit->getNumOperands() == 1
          ? exit->getOperand(0).getDefiningOp<MatmulOp>()
          : nullptr;
  if (!matmul)
    return function.emitOpError("must return the result of one qgemm.matmul");

  for (Operation &op : function.front().without_terminator())
    if (&op != matmul &&
        !(isa<DequantizeOp>(op) && llvm::is_contained(op.getUsers(), matmul)))
      return op.emitOpError("is not part of the product that is returned");
  for (BlockArgument argument : function.getArguments())
    if (argument.use_empty())
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber() << " is never used";

  Product product{matmul, {}, std::nullopt};
  if (failed(Reader(function, product.problem).readMatmul(matmul)))
    return failure();
  if (!matmul.getType().isDynamicDim(0))
    product.m = matmul.getType().getDimSize(0);
  return product;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

func::FuncOp qgemm::writeProduct(ImplicitLocOpBuilder &builder, StringRef name,
                                 const Problem &problem) {
  MLIRContext *context = builder.getContext();
  auto getTensor = [&](Operand operand) {
    std::array<int64_t, 2> shape = getShape(problem, operand);
    ArrayRef<int64_t> sides = shape;
    if (operand == Operand::Bias || operand == Operand::BGroupIndex)
      sides = sides.drop_front();
    if (operand == Operand::ASums)
      sides = sides.drop_back();
    return RankedTensorType::get(
        sides, getType(context, problem.getStorage(operand, 1).type));
  };
  auto getAttributes = [&](Operand operand) {
    NamedAttrList attributes;
    if (int bytes = problem.alignments[static_cast<size_t>(operand)])
      attributes.set(QGemmDialect::alignmentName,
                     builder.getI64IntegerAttr(bytes));
    if (isConstant(problem, operand))
      attributes.set(QGemmDialect::constantName, builder.getUnitAttr());
    return attributes.getDictionary(context);
  };

  std::vector<Operand> inputs = problem.getOperands();
  inputs.pop_back();
  Type resultType = getTensor(Operand::Out);
  SmallVector<Type> types(llvm::map_range(inputs, getTensor));
  auto function = func::FuncOp::create(
      builder, name, builder.getFunctionType(types, resultType));
  function.setAllArgAttrs(llvm::map_to_vector(inputs, getAttributes));
  function.setResultAttrs(0, getAttributes(Operand::Out));

  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(function.addEntryBlock());
  auto getValue = [&](Operand operand) -> Value {
    auto found = llvm::find(inputs, operand);
    return found == inputs.end() ? Value()
                                 : function.getArgument(found - inputs.begin());
  };
  auto getBlock = [&](Operand operand) {
    const Scale *scale = problem.getScale(operand);
    return scale ? BlockAttr::get(context, scale->blocking) : nullptr;
  };
  auto dequantize = [&](Operand codes) -> Value {
    Operand scale = offset(codes, 1);
    Operand outer = offset(codes, 2);
    if (!getValue(scale))
      return getValue(codes);
    Operand zero = offset(codes, 3);
    bool ofB = codes == Operand::B;
    return DequantizeOp::create(
        builder, getValue(codes), getValue(zero), getValue(scale),
        ofB ? getValue(Operand::BOffset) : nullptr, getValue(outer),
        ofB ? getValue(Operand::BGroupIndex) : nullptr, getBlock(zero),
        getBlock(scale), ofB ? getBlock(Operand::BOffset) : nullptr,
        getBlock(outer));
  };
  Value a = dequantize(Operand::A);
  Value b = dequantize(Operand::B);
  Value result =
      MatmulOp::create(builder, resultType, a, b, getValue(Operand::ASums),
                       getValue(Operand::Bias), problem.transposed,
                       problem.fastAccumulation, ScheduleAttr());
  func::ReturnOp::create(builder, result);
  return function;
}
