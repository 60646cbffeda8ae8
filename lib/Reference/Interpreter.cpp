//===- Interpreter.cpp - A kernel's ops on the rows of a sample -----------===//

#include "qgemm/Reference/Interpreter.h"

#include "Bound.h"
#include "ScalarRules.h"
#include "qgemm/Compiler/Session.h"

using namespace mlir;
using namespace qgemm;

Interpreter::Interpreter() : session(std::make_unique<Session>()) {}
Interpreter::~Interpreter() = default;

llvm::Expected<std::shared_ptr<const Interpreter>>
Interpreter::create(const Computation &kernel) {
  std::shared_ptr<Interpreter> made(new Interpreter);
  llvm::Expected<func::FuncOp> function = made->session->parse(kernel);
  if (!function)
    return function.takeError();
  auto ops = function->front().without_terminator();
  if (llvm::all_of(ops, llvm::IsaPred<MatmulOp, DequantizeOp>))
    return nullptr;

  made->operands = kernel.operands;
  made->onlyQuantizes = llvm::all_of(ops, llvm::IsaPred<QuantizeOp>);
  made->columns = maxExtent;
  for (Operation &op : ops) {
    if (!isa<DequantizeOp>(op))
      made->columns = std::min(
          made->columns,
          getColumns(isa<ReduceOp>(op) ? op.getOperand(0) : op.getResult(0)));
    made->splits |= isa<SplitOp, SiluMulOp>(op);
    made->hasMaps |= isa<MapOp>(op);
    if (auto split = dyn_cast<SplitOp>(op))
      made->isInterleaved = split.getInterleaved();
    if (auto quantize = dyn_cast<QuantizeOp>(op)) {
      made->quantization = quantize.getQuantization();
      made->quantizedType = getElementType(quantize.getInput());
      for (OpOperand &use : quantize.getCodes().getUses())
        made->codes =
            kernel
                .operands[function->getNumArguments() + use.getOperandNumber()];
    }
  }
  return made;
}

std::vector<int64_t>
Interpreter::findColumns(const std::vector<int64_t> &sample,
                         int64_t width) const {
  if (width < columns)
    return {0};
  if (width == columns)
    return sample;
  std::vector<int64_t> wide;
  for (int64_t column : sample)
    llvm::append_range(wide, isInterleaved
                                 ? std::array{2 * column, 2 * column + 1}
                                 : std::array{column, columns + column});
  llvm::sort(wide);
  return wide;
}

static Intervals takePart(const Intervals &row, size_t part,
                          bool isInterleaved) {
  Intervals result(row.size() / 2);
  for (size_t index = 0; index < result.size(); ++index) {
    size_t from =
        isInterleaved ? 2 * index + part : part * result.size() + index;
    result.low[index] = row.low[from];
    result.high[index] = row.high[from];
  }
  return result;
}

static Intervals repeat(float low, float high, size_t size) {
  Intervals result;
  result.low.assign(size, low);
  result.high.assign(size, high);
  return result;
}

namespace {

/// The values of one row. A tensor with one for the row has one here.
class RowWalker {
public:
  RowWalker(const Interpreter &interpreter, ArrayRef<Operand> operands,
            const Reference &reference, size_t index)
      : interpreter(interpreter), operands(operands), reference(reference),
        index(index) {}
  Interpreter::Row walk(Block &block);

private:
  const Intervals &get(Value value);
  Intervals read(BlockArgument argument) const;
  Intervals boundGemm() const;
  Intervals applyMap(MapOp map);
  Intervals applyGate(SiluMulOp gate);
  Intervals applyReduce(ReduceOp reduce);
  void apply(Operation *op);

  const Interpreter &interpreter;
  ArrayRef<Operand> operands;
  const Reference &reference;
  size_t index;
  std::map<void *, Intervals> values;
  Interpreter::Row result;
};

} // namespace

Intervals RowWalker::read(BlockArgument argument) const {
  Operand operand = operands[argument.getArgNumber()];
  const Buffer &buffer = reference.operands.signature[operand];
  const Matrix &matrix = reference.operands[operand];
  int64_t row = reference.rows[index];
  if (!buffer.rows.followsM())
    row = buffer.isStack() ? row / reference.operands.m : 0;
  std::vector<double> line(buffer.columns.count);
  matrix.read(row, 0, line);
  Intervals sampled;
  for (int64_t column :
       interpreter.findColumns(reference.outputColumns, buffer.columns.count))
    sampled.low.push_back(static_cast<float>(line[column]));
  sampled.high = sampled.low;
  return sampled;
}

const Intervals &RowWalker::get(Value value) {
  auto [place, isNew] = values.try_emplace(value.getAsOpaquePointer());
  if (isNew) {
    place->second = read(cast<BlockArgument>(value));
    result.isFinite &= place->second.isFinite();
  }
  return place->second;
}

Intervals RowWalker::boundGemm() const {
  ElementBound bound(reference.operands.gemm);
  Intervals sums(reference.columns.size());
  for (auto [element, low, high] :
       llvm::zip_equal(reference.getRow(index), sums.low, sums.high)) {
    double distance = bound.get(element);
    low = static_cast<float>(element.value - distance);
    high = static_cast<float>(element.value + distance);
  }
  return sums;
}

Intervals RowWalker::applyMap(MapOp map) {
  size_t size =
      interpreter.findColumns(reference.outputColumns, getColumns(map)).size();
  for (auto [argument, input] :
       llvm::zip_equal(map.getBody()->getArguments(), map.getInputs())) {
    const Intervals &given = get(input);
    values[argument.getAsOpaquePointer()] =
        given.size() == size ? given
                             : repeat(given.low[0], given.high[0], size);
  }
  for (Operation &op : map.getBody()->without_terminator())
    values[op.getResult(0).getAsOpaquePointer()] = applyScalarOp(
        &op,
        llvm::map_to_vector(op.getOperands(),
                            [&](Value operand) { return &get(operand); }),
        size);
  return get(map.getBody()->getTerminator()->getOperand(0));
}

Intervals RowWalker::applyGate(SiluMulOp gate) {
  const Intervals &input = get(gate.getInput());
  Intervals silu = applySilu(takePart(input, 0, /*isInterleaved=*/false));
  if (gate.getRoundSilu())
    silu.roundTo(getElementType(gate));
  return multiply(silu, takePart(input, 1, /*isInterleaved=*/false));
}

Intervals RowWalker::applyReduce(ReduceOp reduce) {
  const Intervals &input = get(reduce.getInput());
  if (!input.isFinite())
    return repeat(NAN, NAN, 1);
  if (reduce.getCombiner() == Combiner::Max)
    return repeat(std::ranges::max(input.low), std::ranges::max(input.high), 1);
  auto [low, high] = input.boundSum();
  return repeat(static_cast<float>(low), static_cast<float>(high), 1);
}

void RowWalker::apply(Operation *op) {
  auto define = [&](Value tensor, Intervals made) {
    made.roundTo(getElementType(tensor));
    values[tensor.getAsOpaquePointer()] = std::move(made);
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MatmulOp matmul) { define(matmul, boundGemm()); })
      .Case([&](MapOp map) { define(map, applyMap(map)); })
      .Case([&](SiluMulOp gate) { define(gate, applyGate(gate)); })
      .Case([&](ReduceOp reduce) { define(reduce, applyReduce(reduce)); })
      .Case([&](SplitOp split) {
        for (OpResult part : split->getResults())
          define(part, takePart(get(split.getInput()), part.getResultNumber(),
                                split.getInterleaved()));
      })
      .Case([&](QuantizeOp quantize) {
        result.quantized = get(quantize.getInput());
      });
}

Interpreter::Row RowWalker::walk(Block &block) {
  for (Operation &op : block)
    apply(&op);
  for (auto [operand, tensor] :
       llvm::zip_equal(operands.drop_front(block.getNumArguments()),
                       block.getTerminator()->getOperands()))
    if (!tensor.getDefiningOp<QuantizeOp>())
      result.stored[operand] = get(tensor);
  return std::move(result);
}

Interpreter::Row Interpreter::run(const Reference &reference,
                                  size_t index) const {
  return RowWalker(*this, operands, reference, index)
      .walk(cast<func::FuncOp>(session->module->getBody()->front()).front());
}
