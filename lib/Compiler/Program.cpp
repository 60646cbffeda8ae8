//===- Program.cpp - A function as a list of kernels ----------------------===//

#include "qgemm/Compiler/Program.h"

#include "qgemm/Compiler/Session.h"
#include "qgemm/Support/Error.h"

using namespace mlir;
using namespace qgemm;

Operand Program::addTemporary(Buffer buffer) {
  buffer.operand =
      withIndex(Operand::Workspace, static_cast<int>(temporaries.size()) + 1);
  temporaries.push_back(buffer);
  return buffer.operand;
}

llvm::Error Program::checkIsLayer() const {
  for (const Step &step : steps) {
    if (step.m.has_value() != m.has_value() ||
        (m && step.m != *m * step.rowsPerToken))
      return makeInputError("a layer has one M, but its kernels have several");
    for (Buffer own : step.signature.buffers) {
      own = own.perToken(step.rowsPerToken);
      Operand outer = step.bindings.at(own.operand);
      const Buffer &buffer = getRole(outer) == Operand::Workspace
                                 ? temporaries[getIndex(outer) - 1]
                                 : signature[outer];
      if (own.rows != buffer.rows || own.columns != buffer.columns)
        return makeInputError("a layer takes any M, but what is {0} of {1} has "
                              "that shape at only one",
                              getName(own.operand), step.function);
    }
  }
  return llvm::Error::success();
}

namespace {

/// A kernel's use of one of the function's values.
struct Use {
  size_t step;
  Operand own;
  Value value;
  /// Its GEMM's index, or -1 if it is only an input of a map or the like.
  int gemm;
};

class Splitter {
public:
  Splitter(const Source &source, func::FuncOp function, Program &program)
      : source(source), function(function), program(program) {}
  LogicalResult split();

private:
  /// `call` is null if the function is the kernel.
  LogicalResult addStep(func::FuncOp kernel, func::CallOp call);
  LogicalResult checkUse(const Use &use);
  /// In the program's M.
  Buffer getBuffer(const Use &use) const {
    const Program::Step &step = program.steps[use.step];
    return step.signature[use.own].perToken(step.rowsPerToken);
  }
  int countRowsPerToken(FusionGroup &group, func::CallOp call);
  /// Gives the value of `use` that operand, unless it has one.
  void name(const Use &use, Operand operand);
  void nameValues();
  LogicalResult bind(const Use &use);

  const Source &source;
  func::FuncOp function;
  Program &program;
  SmallVector<Use> uses;
  DenseMap<Value, Operand> names;
  /// Of the kernel that made a value, or that takes a `route`'s counts.
  DenseMap<Value, int> rowsPerToken;
  /// How each value lies at one M, and the unit that it is packed for, as its
  /// first use has it.
  DenseMap<Value, std::array<int64_t, 4>> shapes;
};

} // namespace

static bool isPacked(const KernelSummary &step, Operand operand) {
  return isWeight(operand) && operand != Operand::Bias &&
         step.getGemm()->needsPacking();
}

// Types cannot tell one dynamic side from another: M from its blocks of 128.
LogicalResult Splitter::checkUse(const Use &use) {
  const Program::Step &step = program.steps[use.step];
  if (isPacked(step, use.own) && !isa<BlockArgument>(use.value))
    return emitError(use.value.getLoc())
           << getName(use.own)
           << " must be packed, so it must be an argument of the function";
  Buffer buffer = step.getPacked()[use.own];
  for (BlockAxis blocks : {buffer.rows.ofRows, buffer.columns.ofRows})
    if (step.rowsPerToken > 1 && !blocks.isWhole() &&
        (step.rowsPerToken % blocks.size != 0 || blocks.origin != 0))
      return emitError(use.value.getLoc())
             << getName(use.own)
             << " has blocks that would span the slots of several tokens";
  Storage storage =
      buffer.getStorage(step.m.value_or(maxExtent * step.rowsPerToken));
  bool isNarrow = use.own == Operand::B && step.getGemm()->hasNarrowWeights();
  std::array<int64_t, 4> shape{storage.planes, storage.rows, storage.columns,
                               isNarrow ? step.getGemm()->getOrder().unitBits
                                        : 0};
  if (shapes.try_emplace(use.value, shape).first->second == shape)
    return success();
  InFlightDiagnostic error =
      emitError(use.value.getLoc())
      << "this value is used as " << getName(use.own)
      << " in a shape or a packing that it does not have elsewhere";
  if (step.rowsPerToken > 1)
    error << "; that kernel has " << step.rowsPerToken
          << " rows for each token";
  return error;
}

int Splitter::countRowsPerToken(FusionGroup &group, func::CallOp call) {
  int factor = 1;
  if (group.dispatch)
    factor = group.dispatch.getTopK();
  else if (group.gemm && group.gemm->topK != 0)
    factor = group.gemm->topK;
  else if (group.combine)
    factor = group.combine.getUnsummed() ? group.combine.getTopK() : 1;
  else if (call && !group.route)
    for (Value input : call.getOperands())
      factor = std::max(factor, rowsPerToken.lookup(input));
  if (call)
    for (Value result : call.getResults())
      rowsPerToken[result] = group.route ? group.route.getTopK() : factor;
  return factor;
}

LogicalResult Splitter::addStep(func::FuncOp kernel, func::CallOp call) {
  FailureOr<FusionGroup> group = readKernel(kernel);
  if (failed(group))
    return failure();
  size_t index = program.steps.size();
  Program::Step &step =
      program.steps.emplace_back(Program::Step{summarize(kernel, *group), {}});
  step.name =
      !call || source.name.empty()
          ? source.name
          : llvm::formatv("kernel {0} of {1}", index, source.name).str();
  step.rowsPerToken = countRowsPerToken(*group, call);
  step.text = call ? print(kernel) : source.text;
  ValueRange returned = kernel.front().getTerminator()->getOperands();
  for (auto [operand, value] : group->values) {
    Value outer = value;
    if (call)
      outer =
          isOutput(operand)
              ? call.getResult(llvm::find(returned, value) - returned.begin())
              : call.getOperand(cast<BlockArgument>(value).getArgNumber());
    bool isOfGemm = group->gemm && operand < Operand::GivenScale;
    if (failed(checkUse(uses.emplace_back(
            Use{index, operand, outer,
                isOfGemm ? static_cast<int>(program.gemms.size()) : -1}))))
      return failure();
  }
  llvm::append_range(program.gemms, step.gemms);
  Signature &whole = program.signature;
  whole.columns = std::max(whole.columns, step.signature.columns);
  whole.experts = std::max(whole.experts, step.signature.experts);
  whole.topK = std::max(whole.topK, step.signature.topK * step.rowsPerToken);
  if (whole.moeLayout != MoeLayout::Masked &&
      step.signature.moeLayout != MoeLayout::None)
    whole.moeLayout = step.signature.moeLayout;
  return success();
}

void Splitter::name(const Use &use, Operand operand) {
  if (!names.try_emplace(use.value, operand).second)
    return;
  Buffer buffer = getBuffer(use);
  buffer.operand = operand;
  program.signature.add(buffer);
}

void Splitter::nameValues() {
  Signature &whole = program.signature;
  for (const Use &use : uses)
    if (isa<BlockArgument>(use.value) && use.gemm >= 0)
      name(use, isWeight(use.own) ? withIndex(use.own, use.gemm)
                                  : whole.findUnused(use.own));
  SmallVector<Value> values(function.getArguments());
  llvm::append_range(values, function.front().getTerminator()->getOperands());
  for (Value value : values) {
    const Use &use = *llvm::find_if(
        uses, [&](const Use &each) { return each.value == value; });
    Operand role = getRole(use.own);
    if (role == Operand::A || role == Operand::In) {
      Buffer buffer = getBuffer(use);
      bool isFull = buffer.rows.followsM() &&
                    (role == Operand::A || buffer.columns.count > 1);
      role = isFull && !whole.find(Operand::A) ? Operand::A : Operand::In;
    }
    name(use, whole.findUnused(role));
    program.operands.push_back(names.at(value));
  }
}

LogicalResult Splitter::bind(const Use &use) {
  if (!names.contains(use.value))
    names[use.value] = program.addTemporary(getBuffer(use));
  Operand outer = names.at(use.value);
  std::vector<Buffer> &buffers = getRole(outer) == Operand::Workspace
                                     ? program.temporaries
                                     : program.signature.buffers;
  Buffer &shared = *std::ranges::find(buffers, outer, &Buffer::operand);
  shared.alignment = std::max(shared.alignment, getBuffer(use).alignment);

  Program::Step &step = program.steps[use.step];
  step.bindings[use.own] = outer;
  if (isPacked(step, use.own) &&
      outer != withIndex(use.own, getIndex(step.bindings.at(Operand::B))))
    return emitError(use.value.getLoc())
           << getName(use.own)
           << " is packed with its weight, so another cannot share it";
  return success();
}

LogicalResult Splitter::split() {
  program.function = function.getName();
  program.arch = getNamedArch(function);
  SymbolTable symbols(function->getParentOp());
  for (auto call : function.getOps<func::CallOp>())
    if (failed(addStep(symbols.lookup<func::FuncOp>(call.getCallee()), call)))
      return failure();
  if (program.steps.empty() && failed(addStep(function, nullptr)))
    return failure();
  // A step may yet be cut in two, with temporaries of its own.
  if (size_t values = shapes.size() + program.steps.size();
      2 * values > maxOperandIndex)
    return function.emitOpError()
           << "has " << values
           << " kernels and values between them, but the limit is "
           << maxOperandIndex / 2;
  if (const Program::Step &first = program.steps.front(); first.m)
    program.m = *first.m / first.rowsPerToken;
  nameValues();
  for (const Use &use : uses)
    if (failed(bind(use)))
      return failure();
  for (Program::Step &step : program.steps) {
    Signature packed = step.getPacked();
    // Packing may add these.
    for (Operand added : {Operand::BOuterScale, Operand::BSums})
      if (packed.find(added))
        step.bindings.try_emplace(
            added, withIndex(added, getIndex(step.bindings.at(Operand::B))));
    if (const Buffer *gathered = packed.find(Operand::Workspace))
      step.bindings[Operand::Workspace] =
          program.addTemporary(gathered->perToken(step.rowsPerToken));
  }
  return success();
}

llvm::Expected<Program> qgemm::splitProgram(const Source &source,
                                            const FusionOptions &fusion) {
  Session session;
  llvm::Expected<func::FuncOp> function = session.parse(source);
  if (!function)
    return function.takeError();
  Program program;
  program.text = print(*function);
  if (llvm::Error error = session.cut(*function, fusion))
    return error;
  if (failed(Splitter(source, *function, program).split()))
    return session.takeError();
  return program;
}
