//===- Edit.cpp - Functions that are made of others -----------------------===//

#include "qgemm/Compiler/Edit.h"

#include "qgemm/Compiler/Session.h"
#include "qgemm/Support/Error.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qgemm;
using llvm::Expected;

static Value addArgument(func::FuncOp function, unsigned place,
                         BlockArgument like) {
  auto other = cast<func::FuncOp>(like.getOwner()->getParentOp());
  std::ignore = function.insertArgument(
      place, like.getType(), other.getArgAttrDict(like.getArgNumber()),
      like.getLoc());
  return function.getArgument(place);
}

/// What is printed is verified when it is read.
static Source finish(func::FuncOp function) {
  function.setFunctionType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(),
      function.front().getTerminator()->getOperandTypes()));
  return {"", print(function)};
}

Expected<Source> qgemm::append(const Source &first, const Source &second,
                               size_t count) {
  Session session;
  Expected<func::FuncOp> head = session.parse(first);
  if (!head)
    return head.takeError();
  OwningOpRef<ModuleOp> kept = std::move(session.module);
  Expected<func::FuncOp> tail = session.parse(second);
  if (!tail)
    return tail.takeError();
  if (!head->getBody().hasOneBlock() || !tail->getBody().hasOneBlock())
    return makeInputError("a function must have one block");
  Operation *exit = head->front().getTerminator();
  if (count > exit->getNumOperands() || count > tail->getNumArguments())
    return makeInputError(
        "{0} values cannot pass from {1} results to {2} arguments", count,
        exit->getNumOperands(), tail->getNumArguments());

  Value counts;
  for (Operation &op : head->front())
    if (getLiveRows(&op))
      counts = getLiveRows(&op);
  IRMapping mapping;
  for (BlockArgument argument : tail->getArguments()) {
    auto countsRows = [&](Operation *user) {
      return getLiveRows(user) == argument;
    };
    Value given = argument.getArgNumber() < count
                      ? exit->getOperand(argument.getArgNumber())
                  : llvm::any_of(argument.getUsers(), countsRows) ? counts
                                                                  : nullptr;
    if (given && given.getType() != argument.getType())
      return makeInputError("argument {0} is {1}, but is given {2}",
                            argument.getArgNumber(), argument.getType(),
                            given.getType());
    mapping.map(argument,
                given ? given
                      : addArgument(*head, head->getNumArguments(), argument));
  }
  SmallVector<DictionaryAttr> attributes;
  SmallVector<DictionaryAttr> earlier;
  tail->getAllResultAttrs(attributes);
  head->getAllResultAttrs(earlier);
  llvm::append_range(attributes, llvm::drop_begin(earlier, count));

  OpBuilder builder(exit);
  Operation *last = nullptr;
  for (Operation &op : tail->front())
    last = builder.clone(op, mapping);
  last->insertOperands(last->getNumOperands(),
                       exit->getOperands().drop_front(count));
  exit->erase();
  head->setFunctionType(builder.getFunctionType(head->getArgumentTypes(),
                                                last->getOperandTypes()));
  head->setAllResultAttrs(attributes);
  return finish(*head);
}

/// A gate has the type of its input.
static void passTypeOn(Value tensor) {
  for (Operation *user : tensor.getUsers())
    if (auto gate = dyn_cast<SiluMulOp>(user))
      gate.getResult().setType(gate.getType().clone(
          cast<ShapedType>(tensor.getType()).getElementType()));
}

/// Gives an op of an epilogue the rows that `matmul` now has.
static void regroup(Operation *op, MatmulOp matmul, bool wasMasked) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<MapOp, SplitOp, SiluMulOp, ReduceOp, QuantizeOp>([&](auto each) {
        each.getLiveRowsMutable().assign(
            matmul.getLiveRowsMutable().getAsOperandRange());
        for (Value result : op->getResults()) {
          auto type = cast<RankedTensorType>(result.getType());
          SmallVector<int64_t> shape(type.getShape().drop_front(wasMasked));
          if (std::optional<int64_t> experts = countExperts(matmul.getResult()))
            shape.insert(shape.begin(), *experts);
          result.setType(type.clone(shape));
        }
      });
}

static void eraseWithSources(MatmulOp matmul) {
  llvm::SetVector<Operation *> sources;
  for (Value operand : matmul->getOperands())
    if (auto source = operand.getDefiningOp<DequantizeOp>())
      sources.insert(source);
  matmul.erase();
  for (Operation *source : sources)
    if (source->use_empty())
      source->erase();
}

Expected<Source> qgemm::replaceGemm(const Computation &whole,
                                    const Computation &gemm) {
  Session session;
  Expected<FusionGroup> fresh = session.parseKernel(gemm);
  if (!fresh)
    return fresh.takeError();
  OwningOpRef<ModuleOp> kept = std::move(session.module);
  Expected<func::FuncOp> function = session.parse(whole);
  if (!function)
    return function.takeError();
  MatmulOp matmul = *function->getOps<MatmulOp>().begin();
  FailureOr<FusionGroup> old = readGroup(matmul.getOperation(), {});
  if (failed(old))
    return session.takeError();

  // The new ops have a dynamic M, and so then must all.
  if (old->m) {
    auto relax = [&](Value value) {
      auto type = dyn_cast<RankedTensorType>(value.getType());
      if (!type || type.getRank() < 2 || getRows(value) != old->m)
        return;
      SmallVector<int64_t> shape(type.getShape());
      shape[shape.size() - 2] = ShapedType::kDynamic;
      value.setType(type.clone(shape));
    };
    for (Operation &op : function->front())
      if (isFusible(&op))
        llvm::for_each(op.getResults(), relax);
  }

  std::multimap<Operand, BlockArgument> arguments;
  for (auto [operand, argument] :
       llvm::zip(whole.operands, function->getArguments()))
    arguments.emplace(operand, argument);
  IRMapping mapping;
  for (auto [operand, value] : fresh->values) {
    if (isOutput(operand))
      continue;
    Value given =
        old->values.contains(operand) ? old->values[operand] : nullptr;
    if (!given || (isa<BlockArgument>(given) && operand != Operand::Groups))
      arguments.emplace(operand, cast<BlockArgument>(
                                     given = addArgument(
                                         *function, function->getNumArguments(),
                                         cast<BlockArgument>(value))));
    else if (operand == Operand::Groups)
      given.setType(value.getType());
    mapping.map(value, given);
  }
  OpBuilder builder(matmul);
  for (Operation &op : fresh->matmul->getBlock()->without_terminator())
    builder.clone(op, mapping);
  Value result = mapping.lookup(fresh->matmul.getResult());
  matmul.replaceAllUsesWith(result);
  eraseWithSources(matmul);
  if (old->gemm->moeLayout != fresh->gemm->moeLayout)
    for (Operation &op : function->front())
      regroup(&op, result.getDefiningOp<MatmulOp>(),
              old->gemm->moeLayout == MoeLayout::Masked);
  passTypeOn(result);

  unsigned unsorted = function->getNumArguments();
  for (BlockArgument argument : llvm::make_second_range(arguments))
    if (!argument.use_empty())
      argument.replaceAllUsesWith(
          addArgument(*function, function->getNumArguments(), argument));
  BitVector moved(function->getNumArguments());
  std::ignore = function->eraseArguments(moved.set(0, unsorted));
  if (old->gemm->transposed != fresh->gemm->transposed)
    function->removeResAttrsAttr();
  return finish(*function);
}

Expected<Source> qgemm::setInputType(const Computation &whole,
                                     ElementType type) {
  Session session;
  Expected<func::FuncOp> function = session.parse(whole);
  if (!function)
    return function.takeError();
  auto arguments =
      ArrayRef(whole.operands).take_front(function->getNumArguments());
  Value input =
      function->getArgument(llvm::min_element(arguments) - arguments.begin());
  input.setType(
      cast<ShapedType>(input.getType()).clone(getType(&session.context, type)));
  passTypeOn(input);
  return finish(*function);
}

Expected<Source> qgemm::setAlignments(const Computation &whole,
                                      const std::map<Operand, int> &bytes) {
  Session session;
  Expected<func::FuncOp> function = session.parse(whole);
  if (!function)
    return function.takeError();
  for (auto [index, operand] : llvm::enumerate(whole.operands)) {
    if (!bytes.contains(operand))
      continue;
    Attribute value = Builder(*function).getI64IntegerAttr(bytes.at(operand));
    if (index < function->getNumArguments())
      function->setArgAttr(index, QGemmDialect::alignmentName, value);
    else
      function->setResultAttr(index - function->getNumArguments(),
                              QGemmDialect::alignmentName, value);
  }
  return finish(*function);
}
