//===- Exchange.cpp - Where fragments become rows -------------------------===//
//
// Quantisers, reductions and interleaved splits need neighbouring columns,
// which a thread's sums are not. So one 16-bit tensor passes through shared
// memory, and all of them must follow from it.
//
//===----------------------------------------------------------------------===//

#include "Exchange.h"

using namespace mlir;
using namespace qgemm;

using Tensors = llvm::SetVector<Value>;

/// Whether the kernel works out `tensor` element by element.
static bool isComputed(const FusionGroup &group, Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return llvm::is_contained(group.ops, op) && !group.isOnSide(op);
}

static bool canCross(const FusionGroup &group, const Tensors &tensors) {
  return tensors.size() == 1 && isComputed(group, tensors.front()) &&
         getBitWidth(getElementType(tensors.front())) == 16;
}

/// Leaves to rows the maps that make `needed`, from the last, until what they
/// need in turn can cross.
static void takeSources(FusionGroup &group, Tensors &needed) {
  for (Operation *op : llvm::reverse(group.ops)) {
    auto map = dyn_cast<MapOp>(op);
    if (!map || canCross(group, needed) || !needed.remove(map))
      continue;
    group.pastExchange.insert(map);
    for (Value input : map.getInputs())
      if (isComputed(group, input))
        needed.insert(input);
  }
}

/// Leaves to rows whatever needs no more than they have, as their stores are
/// wide.
static void takeUsers(FusionGroup &group) {
  auto isInRows = [&](Value tensor) {
    return tensor == group.exchanged || group.pastExchange.contains(tensor);
  };
  for (Operation *op : group.ops)
    if (isa<MapOp, ReduceOp>(op) && llvm::any_of(op->getOperands(), isInRows) &&
        llvm::all_of(op->getOperands(), [&](Value input) {
          return isInRows(input) || !isComputed(group, input);
        }))
      group.pastExchange.insert(op->getResult(0));
}

LogicalResult qgemm::findExchange(FusionGroup &group) {
  bool isInterleaved = group.pairing == Pairing::Interleaved;
  Tensors needed;
  Operation *last = nullptr;
  for (Operation *op : group.ops) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (group.isOnSide(op))
      continue;
    if (reduce && reduce.isWhole())
      return op->emitOpError(
          "needs whole rows, and so cannot share a kernel with a GEMM");
    if (isInterleaved ? isa<SplitOp>(op) : isa<QuantizeOp, ReduceOp>(op)) {
      needed.insert(op->getOperand(0));
      last = op;
    }
  }
  if (!last)
    return success();

  bool reduces = !isInterleaved && group.rows.reducedBlock != 0;
  if (reduces)
    takeSources(group, needed);
  if (!canCross(group, needed) || !group.isInFragments(group.matmul))
    return last->emitOpError("can share a kernel with a GEMM only for one "
                             "16-bit tensor that comes from it");
  group.exchanged = needed.front();
  if (reduces)
    takeUsers(group);
  return success();
}
