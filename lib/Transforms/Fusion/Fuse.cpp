//===- Fuse.cpp - Cutting a function into kernels -------------------------===//

#include "qgemm/Transforms/Passes.h"

#include "Grouper.h"
#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Schedule/Search.h"
#include "qgemm/Transforms/Kernel.h"

#include "mlir/IR/IRMapping.h"

namespace qgemm {
#define GEN_PASS_DEF_DROPCALLERSPASS
#define GEN_PASS_DEF_FUSEPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;

/// Whether `op` would share a scale between an expert's rows and the padding or
/// the other experts' after them. `shared` gathers the ops whose results have
/// such rows.
static bool mixesExperts(Operation *op, DenseSet<Operation *> &shared) {
  auto matmul = dyn_cast<MatmulOp>(op);
  bool isRagged = getLiveRows(op) && !countExperts(op->getResult(0));
  bool isContiguous = matmul
                          ? bool(matmul.getRowExperts())
                          : llvm::any_of(op->getOperands(), [&](Value input) {
                              return shared.contains(input.getDefiningOp());
                            });
  if (isa<CombineOp>(op) || !(isRagged || isContiguous || isa<DispatchOp>(op)))
    return false;
  shared.insert(op);
  auto quantize = dyn_cast<QuantizeOp>(op);
  return quantize && quantize.getBlockAttr() &&
         quantize.getBlockAttr().getBlocking().rows.size != 1;
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("must have one block");
  DenseSet<Operation *> shared;
  for (Operation &op : function.front().without_terminator()) {
    if (!isFusible(&op) && !isa<DequantizeOp>(op))
      return op.emitOpError("cannot be part of a kernel");
    if (op.use_empty())
      return op.emitOpError("is never used");
    if (mixesExperts(&op, shared))
      return op.emitOpError("has blocks of several rows, which would take in "
                            "other experts' rows, or the padding between them");
    auto isOperandOfGemm = [](OpOperand &use) {
      return isa<MatmulOp>(use.getOwner()) && use.getOperandNumber() < 2;
    };
    if (isa<DequantizeOp>(op) && !llvm::all_of(op.getUses(), isOperandOfGemm))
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

/// Whether `input` is a `route`'s, and some kernel runs between that and the
/// builder. A layer's later kernels wait for the last before they let the next
/// one start, so it is then complete, and can be asked for early.
static bool isSettled(Value input, OpBuilder &caller,
                      const IRMapping &available) {
  return input.getDefiningOp<RouteOp>() &&
         available.lookup(input).getDefiningOp() != &caller.getBlock()->back();
}

/// Makes a function of `group`, and calls it at the builder with what
/// `available` has for its inputs.
static void outline(ImplicitLocOpBuilder &caller, const OpGroup &group,
                    StringRef name, SymbolTable &symbols,
                    IRMapping &available) {
  llvm::SetVector<Operation *> ops;
  for (Value operand : group.ops.front()->getOperands())
    if (auto source = operand.getDefiningOp<DequantizeOp>())
      ops.insert(source);
  ops.insert_range(group.ops);
  llvm::SetVector<Value> inputs;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (!ops.contains(operand.getDefiningOp()))
        inputs.insert(operand);

  auto function = cast<func::FuncOp>(ops.back()->getParentOp());
  ImplicitLocOpBuilder builder(ops.back()->getLoc(), caller.getContext());
  auto kernel = func::FuncOp::create(
      builder, name,
      builder.getFunctionType(ValueRange(inputs.getArrayRef()),
                              ValueRange(group.results)));
  if (Attribute arch = function->getAttr(QGemmDialect::architectureName))
    kernel->setAttr(QGemmDialect::architectureName, arch);
  symbols.insert(kernel, function->getIterator());
  builder.setInsertionPointToStart(kernel.addEntryBlock());
  IRMapping mapping;
  for (auto [input, argument] :
       llvm::zip_equal(inputs, kernel.getArguments())) {
    mapping.map(input, argument);
    argument.setLoc(input.getLoc());
    if (auto outer = dyn_cast<BlockArgument>(input))
      kernel.setArgAttrs(argument.getArgNumber(),
                         function.getArgAttrDict(outer.getArgNumber()));
    else if (Attribute alignment = findAlignment(input))
      kernel.setArgAttr(argument.getArgNumber(), QGemmDialect::alignmentName,
                        alignment);
    if (isSettled(input, caller, available))
      kernel.setArgAttr(argument.getArgNumber(), QGemmDialect::constantName,
                        builder.getUnitAttr());
  }
  for (auto [index, result] : llvm::enumerate(group.results))
    if (Attribute alignment = findAlignment(result))
      kernel.setResultAttr(index, QGemmDialect::alignmentName, alignment);
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder,
                         llvm::map_to_vector(group.results, [&](Value result) {
                           return mapping.lookup(result);
                         }));

  caller.setLoc(builder.getLoc());
  auto call = func::CallOp::create(
      caller, kernel, llvm::map_to_vector(inputs, [&](Value input) {
        return available.lookupOrDefault(input);
      }));
  available.map(group.results, call.getResults());
}

static void replaceWithCalls(func::FuncOp function, ArrayRef<OpGroup> groups,
                             SymbolTable &symbols) {
  SmallVector<Operation *> ops(llvm::make_pointer_range(function.front()));
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &function.front());
  IRMapping available;
  for (auto [index, group] : llvm::enumerate(groups))
    outline(builder, group, (function.getName() + "_" + Twine(index)).str(),
            symbols, available);
  builder.clone(*ops.back(), available);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

static bool losesByFusing(FusionGroup &group, int64_t m, const Target &target) {
  if (!group.gemm || !mayBeFasterApart(*group.gemm) ||
      group.matmul.getSchedule())
    return false;
  if (Value counts = group.matmul.getLiveRows())
    if (auto route = counts.getDefiningOp<RouteOp>())
      m = std::min(m * route.getTopK(), maxExtent);
  m = std::max<int64_t>(group.m.value_or(m), 1);
  auto search = [&](const GemmSpec &gemm) {
    return llvm::expectedToOptional(searchSchedules(
        gemm, m, getOpenSchedule(group.matmul.getContext()), target));
  };
  auto fused = search(*group.gemm);
  auto bare = search(group.gemm->getBare());
  return bare && (!fused ||
                  isFasterApart(*group.gemm, m, fused->front(), bare->front()));
}

namespace {

struct Fuse : qgemm::impl::FusePassBase<Fuse> {
  using Base::Base;

  LogicalResult cut(func::FuncOp function, SymbolTable &symbols) {
    if (failed(formMaps(function)))
      return failure();
    if (!holdsSource(function))
      return success();
    FailureOr<Target> target =
        chooseTarget(function, arch, capability, multiprocessors);
    if (failed(target) || failed(checkFunction(function)))
      return failure();
    FailureOr<std::vector<OpGroup>> groups =
        findGroups(function.front(), [&](FusionGroup &group) {
          return !separate && !(group.gemm && bareGemms) &&
                 !(expectedM > 0 && expectedM <= maxExtent &&
                   losesByFusing(group, expectedM, *target));
        });
    if (failed(groups))
      return failure();
    ValueRange returned = function.front().getTerminator()->getOperands();
    if (groups->size() != 1 ||
        !std::ranges::is_permutation(groups->front().results,
                                     llvm::to_vector(returned)))
      replaceWithCalls(function, *groups, symbols);
    return success();
  }

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (failed(cut(function, symbols)))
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
