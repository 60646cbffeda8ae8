//===- Fuse.cpp - Cut a function into kernels -----------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "Supported.h"
#include "qgemm/Transforms/Chain.h"

#include "mlir/IR/IRMapping.h"

namespace qgemm {
#define GEN_PASS_DEF_DROPCALLERSPASS
#define GEN_PASS_DEF_FUSEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;

namespace {
struct Group {
  SmallVector<Operation *> links;
  Problem problem;
};
} // namespace

/// Whether `op` would share a scale between an expert's rows and the padding
/// after them.
static bool mixesInPadding(Operation *op) {
  auto quantize = dyn_cast<QuantizeOp>(op);
  if (!quantize || !quantize.getBlockAttr() ||
      quantize.getBlockAttr().getBlocking().rows.size == 1)
    return false;
  Value source = quantize.getInput();
  while (auto gate = source.getDefiningOp<SiluMulOp>())
    source = gate.getInput();
  auto product = source.getDefiningOp<MatmulOp>();
  return product && product.getRowExperts();
}

static LogicalResult checkProgram(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("must have one block");
  for (Operation &op : function.front().without_terminator()) {
    if (!isLink(&op) && !isa<DequantizeOp>(op))
      return op.emitOpError("cannot be part of a kernel");
    if (op.use_empty())
      return op.emitOpError("is never used");
    if (mixesInPadding(&op))
      return op.emitOpError("has blocks of several rows, which would take in "
                            "the padding between experts");
    auto isOperandOfProduct = [](OpOperand &use) {
      return isa<MatmulOp>(use.getOwner()) && use.getOperandNumber() < 2;
    };
    if (isa<DequantizeOp>(op) &&
        !llvm::all_of(op.getUses(), isOperandOfProduct))
      return op.emitOpError(
          "must only be multiplied, as its result is never stored");
  }
  for (BlockArgument argument : function.getArguments())
    if (argument.use_empty() ||
        llvm::any_of(argument.getUsers(), llvm::IsaPred<func::ReturnOp>))
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber()
             << (argument.use_empty() ? " is never used"
                                      : " is returned as it is");
  return success();
}

/// Adds `link` to the group that feeds it, if one kernel can do both.
static bool join(MutableArrayRef<Group> groups, Operation *link) {
  Operation *earlier = findEarlierLink(link);
  auto *group = llvm::find_if(groups, [&](const Group &other) {
    return other.links.back() == earlier;
  });
  if (group == groups.end())
    return false;
  Problem longer = group->problem;
  appendLink(longer, link);
  if (!checkEnding(longer).empty())
    return false;
  group->links.push_back(link);
  group->problem = longer;
  return true;
}

/// Replaces `links` with a call to a new function.
static void outline(func::FuncOp caller, ArrayRef<Operation *> links,
                    StringRef name, SymbolTable &symbols) {
  llvm::SetVector<Operation *> ops;
  for (Value operand : links.front()->getOperands())
    if (auto source = operand.getDefiningOp<DequantizeOp>())
      ops.insert(source);
  ops.insert_range(links);
  llvm::SetVector<Value> inputs;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (!ops.contains(operand.getDefiningOp()))
        inputs.insert(operand);

  Operation *last = links.back();
  ImplicitLocOpBuilder builder(last->getLoc(), last->getContext());
  auto kernel = func::FuncOp::create(
      builder, name,
      builder.getFunctionType(ValueRange(inputs.getArrayRef()),
                              last->getResultTypes()));
  if (Attribute name = caller->getAttr(QGemmDialect::architectureName))
    kernel->setAttr(QGemmDialect::architectureName, name);
  symbols.insert(kernel, caller->getIterator());
  builder.setInsertionPointToStart(kernel.addEntryBlock());
  IRMapping mapping;
  for (auto [input, argument] :
       llvm::zip_equal(inputs, kernel.getArguments())) {
    mapping.map(input, argument);
    argument.setLoc(input.getLoc());
    if (auto outer = dyn_cast<BlockArgument>(input))
      kernel.setArgAttrs(argument.getArgNumber(),
                         caller.getArgAttrDict(outer.getArgNumber()));
    else if (Attribute alignment = findAlignment(input))
      kernel.setArgAttr(argument.getArgNumber(), QGemmDialect::alignmentName,
                        alignment);
  }
  for (OpResult result : last->getResults())
    if (Attribute alignment = findAlignment(result))
      kernel.setResultAttr(result.getResultNumber(),
                           QGemmDialect::alignmentName, alignment);
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, mapping.lookup(last)->getResults());

  builder.setInsertionPoint(last);
  last->replaceAllUsesWith(
      func::CallOp::create(builder, kernel, inputs.getArrayRef()));
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
}

static LogicalResult cut(func::FuncOp function, bool fuse,
                         SymbolTable &symbols) {
  if (failed(checkProgram(function)))
    return failure();
  std::vector<Group> groups;
  for (Operation &op : function.front()) {
    if (!isLink(&op) || (fuse && join(groups, &op)))
      continue;
    FailureOr<Chain> chain = readChain(ArrayRef{&op});
    if (failed(chain))
      return failure();
    groups.push_back({{&op}, chain->problem});
  }
  if (groups.size() == 1 &&
      llvm::equal(groups[0].links.back()->getResults(),
                  function.front().getTerminator()->getOperands()))
    return success();
  for (auto [index, group] : llvm::enumerate(groups))
    outline(function, group.links,
            (function.getName() + "_" + Twine(index)).str(), symbols);
  return success();
}

namespace {

struct Fuse : qgemm::impl::FusePassBase<Fuse> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (holdsChain(function) && failed(cut(function, !separate, symbols)))
        return signalPassFailure();
  }
};

struct DropCallers : qgemm::impl::DropCallersPassBase<DropCallers> {
  void runOnOperation() override {
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!function.getOps<func::CallOp>().empty() &&
          llvm::all_of(function.getOps(),
                       llvm::IsaPred<func::CallOp, func::ReturnOp>))
        function.erase();
  }
};

} // namespace
