//===- WriteChain.cpp - From a Problem to the qgemm dialect ---------------===//

#include "qgemm/Transforms/Chain.h"

using namespace mlir;
using namespace qgemm;

namespace {

class Writer {
public:
  Writer(ImplicitLocOpBuilder &builder, const Problem &problem)
      : builder(builder), problem(problem) {}

  func::FuncOp write(StringRef name);

private:
  Value dequantize(Operand codes);
  Value multiply();
  ValueRange quantize(Value input);

  Type getTensor(Operand operand) const {
    return getTensorType(builder.getContext(), problem, operand);
  }
  /// What the product or the gate returns.
  Type getRealTensor(int64_t columns) const;
  DictionaryAttr getAttributes(Operand operand) const;
  BlockAttr getBlock(Operand operand) const {
    const Scale *scale = problem.getScale(operand);
    return scale ? builder.getAttr<BlockAttr>(scale->blocking) : nullptr;
  }
  Value getGroups(Grouping grouping) {
    return problem.grouping == grouping ? values[Operand::Groups] : nullptr;
  }

  ImplicitLocOpBuilder &builder;
  const Problem &problem;
  /// Null for an operand that the problem lacks.
  std::map<Operand, Value> values;
};

} // namespace

Type Writer::getRealTensor(int64_t columns) const {
  SmallVector<int64_t> shape(
      cast<ShapedType>(getTensor(Operand::A)).getShape());
  shape.back() = columns;
  return RankedTensorType::get(shape,
                               getType(builder.getContext(), problem.output));
}

DictionaryAttr Writer::getAttributes(Operand operand) const {
  NamedAttrList attributes;
  if (int bytes = problem.alignments[static_cast<size_t>(operand)])
    attributes.set(QGemmDialect::alignmentName,
                   builder.getI64IntegerAttr(bytes));
  if (isConstant(problem, operand))
    attributes.set(QGemmDialect::constantName, builder.getUnitAttr());
  return attributes.getDictionary(builder.getContext());
}

Value Writer::dequantize(Operand codes) {
  Operand scale = getFactorOf(codes, 1);
  Operand outer = getFactorOf(codes, 2);
  Operand zero = getFactorOf(codes, 3);
  if (!values[scale])
    return values[codes];
  bool ofB = codes == Operand::B;
  return DequantizeOp::create(
      builder, values[codes], values[zero], values[scale],
      ofB ? values[Operand::BOffset] : nullptr, values[outer],
      ofB ? values[Operand::BGroupIndex] : nullptr, getBlock(zero),
      getBlock(scale), ofB ? getBlock(Operand::BOffset) : nullptr,
      getBlock(outer));
}

Value Writer::multiply() {
  Value a = dequantize(Operand::A);
  Value b = dequantize(Operand::B);
  return MatmulOp::create(
      builder, getRealTensor(problem.n), a, b, values[Operand::ASums],
      values[Operand::Bias], getGroups(Grouping::Masked),
      getGroups(Grouping::Contiguous), problem.transposed,
      problem.fastAccumulation, problem.batchInvariant, ScheduleAttr());
}

ValueRange Writer::quantize(Value input) {
  Quantization how = problem.quantization.value_or(Quantization());
  Quantization defaults;
  return QuantizeOp::create(
             builder, getTensor(Operand::Out),
             how.scale ? getTensor(Operand::OutScale) : nullptr,
             how.sums ? getTensor(Operand::OutSums) : nullptr, input,
             values[Operand::GivenScale], getGroups(Grouping::Masked),
             how.scale ? builder.getAttr<BlockAttr>(how.scale->blocking)
                       : nullptr,
             how.recipe != defaults.recipe
                 ? builder.getAttr<RecipeNameAttr>(
                       static_cast<RecipeName>(how.recipe))
                 : nullptr,
             how.floor != defaults.floor ? builder.getF32FloatAttr(how.floor)
                                         : nullptr,
             how.powerOfTwo, how.tiesAway, how.layout == ScaleLayout::Swizzled,
             how.sumsCodes)
      .getResults();
}

func::FuncOp Writer::write(StringRef name) {
  std::vector<Operand> operands = problem.getOperands();
  SmallVector<Type> types(llvm::map_range(
      operands, [&](Operand operand) { return getTensor(operand); }));
  auto attributes = llvm::map_to_vector(
      operands, [&](Operand operand) { return getAttributes(operand); });
  size_t inputs = llvm::find(operands, Operand::Out) - operands.begin();
  auto function = func::FuncOp::create(
      builder, name,
      builder.getFunctionType(ArrayRef(types).take_front(inputs),
                              ArrayRef(types).drop_front(inputs)));
  function.setAllArgAttrs(ArrayRef(attributes).take_front(inputs));
  function.setAllResultAttrs(ArrayRef(attributes).drop_front(inputs));

  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(function.addEntryBlock());
  for (auto [operand, argument] : llvm::zip(operands, function.getArguments()))
    values[operand] = argument;
  Value result = problem.multiplies ? multiply() : values[Operand::A];
  if (problem.gate != Gate::None)
    result = SiluMulOp::create(
        builder, getRealTensor(problem.getOutputColumns()), result,
        getGroups(Grouping::Masked), problem.gate == Gate::RoundedSilu);
  func::ReturnOp::create(builder, problem.quantization ? quantize(result)
                                                       : ValueRange(result));
  return function;
}

func::FuncOp qgemm::writeChain(ImplicitLocOpBuilder &builder, StringRef name,
                               const Problem &problem) {
  return Writer(builder, problem).write(name);
}
