//===- OutlineReorder.cpp - Give a reorder its own kernel -----------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_OUTLINEREORDERPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static LogicalResult outline(ReorderOp reorder, SymbolTable &symbols) {
  auto kernel = dyn_cast<func::FuncOp>(reorder->getParentOp());
  if (!kernel ||
      !llvm::all_of(reorder->getOperands(), llvm::IsaPred<BlockArgument>))
    return reorder.emitOpError(
        "must always run, on the kernel's own arguments, to be outlined");

  ImplicitLocOpBuilder builder(reorder.getLoc(), reorder.getContext());
  auto prologue = func::FuncOp::create(
      builder, (kernel.getName() + "_reorder").str(), kernel.getFunctionType());
  symbols.insert(prologue, kernel->getIterator());
  if (Attribute name = kernel->getAttr(QGemmDialect::architectureName))
    prologue->setAttr(QGemmDialect::architectureName, name);
  builder.setInsertionPointToStart(prologue.addEntryBlock());
  IRMapping arguments;
  arguments.map(kernel.getArguments(), prologue.getArguments());
  joinGrid(builder, getArchitecture(kernel));
  builder.clone(*reorder, arguments);
  func::ReturnOp::create(builder);
  reorder.erase();

  // A work item is one whole row.
  LaunchShape{.threads = 8 * hardware::warpgroupThreads,
              .workColumns = maxExtent,
              .overlaps = LaunchShape::get(kernel).overlaps}
      .attachTo(prologue);
  return success();
}

namespace {

struct OutlineReorder : qgemm::impl::OutlineReorderPassBase<OutlineReorder> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (ReorderOp reorder : collect<ReorderOp>(getOperation()))
      if (failed(outline(reorder, symbols)))
        return signalPassFailure();
  }
};

} // namespace
