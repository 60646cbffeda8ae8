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

  auto findResult = [&](Value result) {
    return kernel.operands[function->getNumArguments() +
                           result.use_begin()->getOperandNumber()];
  };
  made->operands = kernel.operands;
  made->onlyQuantizes = llvm::all_of(ops, llvm::IsaPred<QuantizeOp>);
  bool onlyReduces = llvm::all_of(ops, llvm::IsaPred<ReduceOp>);
  made->columns = maxExtent;
  for (Operation &op : ops) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (reduce && !reduce.isWhole())
      made->reducedBlock = std::max(made->reducedBlock, reduce.getLength());
    if (!isa<DequantizeOp>(op) && (!reduce || onlyReduces))
      made->columns =
          std::min(made->columns,
                   getColumns(reduce ? op.getOperand(0) : op.getResult(0)));
    made->splits |= isa<SplitOp, SiluMulOp>(op);
    made->hasMaps |= isa<MapOp, DispatchOp, CombineOp>(op);
    if (auto split = dyn_cast<SplitOp>(op))
      made->isInterleaved = split.getInterleaved();
    if (auto quantize = dyn_cast<QuantizeOp>(op)) {
      made->quantization = quantize.getQuantization();
      made->quantizedType = getElementType(quantize.getInput());
      made->codes = findResult(quantize.getCodes());
    }
    if (isa<RouteOp>(op))
      llvm::transform(op.getResults(), std::back_inserter(made->routed),
                      findResult);
  }
  return made;
}

std::vector<int64_t>
Interpreter::findColumns(const std::vector<int64_t> &sample,
                         int64_t width) const {
  if (width < columns) {
    std::vector<int64_t> blocks;
    for (int64_t column : sample)
      if (blocks.empty() || blocks.back() != column / (columns / width))
        blocks.push_back(column / (columns / width));
    return blocks;
  }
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
  /// The sampled columns of a row, or all.
  Intervals read(Operand operand, int64_t row, bool isWhole = false) const;
  Intervals readArgument(Value argument, bool isWhole);
  /// Adds `weight` times a row of A to `sum`, or starts the sum.
  void addTerm(Intervals &sum, std::optional<int64_t> row, float weight) const;
  /// Of the slot `t * topK + j`.
  float getWeight(int64_t slot, int topK) const;
  Intervals applyDispatch(DispatchOp dispatch) const;
  Intervals applyCombine(CombineOp combine) const;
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

Intervals RowWalker::read(Operand operand, int64_t row, bool isWhole) const {
  const Buffer &buffer = reference.operands.signature[operand];
  const Matrix &matrix = reference.operands[operand];
  // A single row serves them all, be it a lone token that a GEMM gathers.
  if (!buffer.rows.followsM() || buffer.rows.get(reference.operands.m) == 1)
    row = buffer.isStack() ? row / reference.operands.m : 0;
  std::vector<double> line(buffer.columns.count);
  matrix.read(row, 0, line);
  Intervals sampled;
  if (isWhole)
    sampled.low.assign(line.begin(), line.end());
  else
    for (int64_t column :
         interpreter.findColumns(reference.outputColumns, buffer.columns.count))
      sampled.low.push_back(static_cast<float>(line[column]));
  sampled.high = sampled.low;
  return sampled;
}

Intervals RowWalker::readArgument(Value argument, bool isWhole) {
  Intervals row = read(operands[cast<BlockArgument>(argument).getArgNumber()],
                       reference.rows[index], isWhole);
  result.isFinite &= row.isFinite();
  return row;
}

const Intervals &RowWalker::get(Value value) {
  auto [place, isNew] = values.try_emplace(value.getAsOpaquePointer());
  if (isNew)
    place->second = readArgument(value, /*isWhole=*/false);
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

static std::pair<double, double> combine(Combiner combiner,
                                         const Intervals &block) {
  if (!block.isFinite())
    return {NAN, NAN};
  if (combiner == Combiner::Add)
    return block.boundSum();
  return {std::ranges::max(block.low), std::ranges::max(block.high)};
}

Intervals RowWalker::applyReduce(ReduceOp reduce) {
  Value tensor = reduce.getInput();
  Intervals input = reduce.isWhole() && isa<BlockArgument>(tensor)
                        ? readArgument(tensor, /*isWhole=*/true)
                        : get(tensor);
  Intervals block(reduce.getLength());
  Intervals reduced(input.size() / block.size());
  for (size_t place = 0; place < reduced.size(); ++place) {
    std::copy_n(&input.low[place * block.size()], block.size(),
                block.low.begin());
    std::copy_n(&input.high[place * block.size()], block.size(),
                block.high.begin());
    std::tie(reduced.low[place], reduced.high[place]) =
        combine(reduce.getCombiner(), block);
  }
  return reduced;
}

void RowWalker::addTerm(Intervals &sum, std::optional<int64_t> row,
                        float weight) const {
  Intervals term =
      row ? read(Operand::A, *row) : Intervals(reference.outputColumns.size());
  for (auto [column, value] : llvm::enumerate(term.low))
    value = sum.size() == 0 ? value * weight
                            : std::fma(value, weight, sum.low[column]);
  sum.low = sum.high = term.low;
}

float RowWalker::getWeight(int64_t slot, int topK) const {
  const Operands &given = reference.operands;
  if (!given.signature.find(Operand::RouterWeights))
    return 1;
  return static_cast<float>(
      given[Operand::RouterWeights].get(slot / topK, slot % topK));
}

Intervals RowWalker::applyDispatch(DispatchOp dispatch) const {
  int topK = dispatch.getTopK();
  const Matrix &places = reference.operands[Operand::Ids];
  auto slots = llvm::seq(reference.operands.m);
  auto slot = llvm::find_if(slots, [&](int64_t each) {
    return places.get(each / topK, each % topK) ==
           static_cast<double>(reference.rows[index]);
  });
  Intervals row;
  if (slot != slots.end())
    addTerm(row, *slot / topK, getWeight(*slot, topK));
  else
    addTerm(row, std::nullopt, NAN);
  return row;
}

Intervals RowWalker::applyCombine(CombineOp combine) const {
  int topK = combine.getTopK();
  int64_t count = combine.getUnsummed() ? 1 : topK;
  int64_t first = reference.rows[index] * count;
  Intervals sum;
  for (int64_t slot = first; slot < first + count; ++slot) {
    auto place = static_cast<int64_t>(
        reference.operands[Operand::Ids].get(slot / topK, slot % topK));
    if (place >= 0 && place < reference.operands.m * count)
      addTerm(sum, place, getWeight(slot, topK));
    else
      addTerm(sum, std::nullopt, place == RouteOp::skipped ? 0 : NAN);
  }
  return sum;
}

void RowWalker::apply(Operation *op) {
  auto define = [&](Value tensor, Intervals made) {
    made.roundTo(getElementType(tensor));
    values[tensor.getAsOpaquePointer()] = std::move(made);
  };
  auto defineInput = [&](Value tensor, Intervals made) {
    result.isFinite &= made.isFinite();
    define(tensor, std::move(made));
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](DispatchOp rows) { defineInput(rows, applyDispatch(rows)); })
      .Case([&](CombineOp sum) { defineInput(sum, applyCombine(sum)); })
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
