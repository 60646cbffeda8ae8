//===- Program.cpp - A function as a sequence of kernels ------------------===//

#include "qgemm/Target/Program.h"

#include "Session.h"
#include "qgemm/Transforms/Chain.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace qgemm;

namespace {

class Splitter {
public:
  Splitter(const Source &source, func::FuncOp function)
      : source(source), function(function) {}

  FailureOr<Program> split();

private:
  /// `call` is null if the function is the kernel.
  LogicalResult addStep(func::FuncOp kernel, func::CallOp call);
  LogicalResult checkUse(Value value, const Program::Step &step,
                         Operand operand);
  int getNumber(Value value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  }

  const Source &source;
  func::FuncOp function;
  Program program;
  DenseMap<Value, int> numbers;
  /// How each value lies at one M, and the unit that it is packed for, as its
  /// first use has it.
  DenseMap<Value, std::array<int64_t, 4>> shapes;
};

} // namespace

// Types cannot tell one dynamic side from another: M from its blocks of 128.
LogicalResult Splitter::checkUse(Value value, const Program::Step &step,
                                 Operand operand) {
  if (isWeight(operand) && operand != Operand::Bias &&
      step.problem.needsPacking() && !isa<BlockArgument>(value))
    return emitError(value.getLoc())
           << getName(operand)
           << " must be packed, so it must be an argument of the function";
  Storage storage =
      step.problem.getPacked().getStorage(operand, step.m.value_or(maxExtent));
  bool isPacked = operand == Operand::B && step.problem.hasNarrowWeights();
  std::array<int64_t, 4> shape{storage.planes, storage.rows, storage.columns,
                               isPacked ? step.problem.getOrder().unitBits : 0};
  if (shapes.try_emplace(value, shape).first->second != shape)
    return emitError(value.getLoc())
           << "this value is used as " << getName(operand)
           << " in a shape or a packing that it does not have elsewhere";
  return success();
}

LogicalResult Splitter::addStep(func::FuncOp kernel, func::CallOp call) {
  FailureOr<Chain> chain = readChain(kernel);
  if (failed(chain))
    return failure();
  Program::Step step{source, chain->problem, chain->m, {}};
  if (call)
    step.source = {
        llvm::formatv("kernel {0} of {1}", program.steps.size(), source.name),
        print(kernel)};
  for (auto [operand, value] : chain->values) {
    Value outer = value;
    if (call)
      outer = isOutput(operand)
                  ? call.getResult(cast<OpResult>(value).getResultNumber())
                  : call.getOperand(cast<BlockArgument>(value).getArgNumber());
    if (call && failed(checkUse(outer, step, operand)))
      return failure();
    step.values[operand] = getNumber(outer);
  }
  program.steps.push_back(std::move(step));
  return success();
}

FailureOr<Program> Splitter::split() {
  program.arch = getNamedArch(function);
  for (Value argument : function.getArguments())
    program.arguments = getNumber(argument) + 1;
  SymbolTable symbols(function->getParentOp());
  for (auto call : function.getOps<func::CallOp>())
    if (failed(addStep(symbols.lookup<func::FuncOp>(call.getCallee()), call)))
      return failure();
  if (program.steps.empty() && failed(addStep(function, nullptr)))
    return failure();
  for (Value result : function.front().getTerminator()->getOperands())
    program.results.push_back(getNumber(result));
  return program;
}

llvm::Expected<Program> qgemm::splitProgram(const Source &source, bool fuse) {
  Session session;
  llvm::Expected<func::FuncOp> function = session.parse(source);
  if (!function)
    return function.takeError();
  if (llvm::Error error = session.cut(*function, fuse))
    return error;
  FailureOr<Program> program = Splitter(source, *function).split();
  if (failed(program))
    return session.takeError();
  return std::move(*program);
}
