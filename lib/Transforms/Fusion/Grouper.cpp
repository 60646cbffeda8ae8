//===- Grouper.cpp - Which ops share a kernel -----------------------------===//
//
// A group grows from its first op, through the ops that use what it has. Of the
// groups on that way, the one that leaves the fewest bytes for later kernels to
// read is kept. So a residual joins its GEMM, but the squares of a norm do not.
//
//===----------------------------------------------------------------------===//

#include "Grouper.h"

using namespace mlir;
using namespace qgemm;

using Ops = llvm::SetVector<Operation *>;

static bool isUsedOutside(Value value, const Ops &ops) {
  return llvm::any_of(value.getUsers(),
                      [&](Operation *user) { return !ops.contains(user); });
}

static OpGroup makeGroup(const Ops &ops) {
  OpGroup group{SmallVector<Operation *>(ops.getArrayRef()), {}};
  llvm::sort(group.ops, [](Operation *first, Operation *second) {
    if (isa<MatmulOp>(first) || isa<MatmulOp>(second))
      return !isa<MatmulOp>(second);
    return first->isBeforeInBlock(second);
  });
  for (Operation *op : group.ops)
    for (Value result : op->getResults())
      if (isa<QuantizeOp, RouteOp>(op) || isUsedOutside(result, ops))
        group.results.push_back(result);
  return group;
}

/// Whether no kernel can both make `value` and use it.
static bool isAlwaysStored(Value value) {
  auto reduce = value.getDefiningOp<ReduceOp>();
  return value.getDefiningOp<QuantizeOp>() || (reduce && !reduce.isWhole()) ||
         llvm::all_of(value.getUsers(), llvm::IsaPred<MatmulOp>);
}

/// For each row, the bits that are moved only because the group ends here.
static int64_t countTraffic(const OpGroup &group, const Ops &ops) {
  int64_t bits = 0;
  for (Value result : group.results) {
    auto isRead = [&](Operation *user) {
      return !ops.contains(user) && !isa<func::ReturnOp>(user);
    };
    if (isAlwaysStored(result) || llvm::none_of(result.getUsers(), isRead))
      continue;
    bool isReturned =
        llvm::any_of(result.getUsers(), llvm::IsaPred<func::ReturnOp>);
    bits += (isReturned ? 1 : 2) * getColumns(result) *
            getBitWidth(getElementType(result));
  }
  return bits;
}

static FailureOr<FusionGroup> readQuietly(ArrayRef<Operation *> ops,
                                          ValueRange results) {
  ScopedDiagnosticHandler quiet(ops.front()->getContext(), [](Diagnostic &) {});
  return readGroup(ops, results);
}

namespace {

class Grouper {
public:
  Grouper(Block &block, function_ref<bool(FusionGroup &)> isWanted)
      : block(block), isWanted(isWanted) {}
  FailureOr<std::vector<OpGroup>> run();

private:
  bool isWaiting(Operation *op) const { return op && !placed.contains(op); }
  /// Adds `op` and what it waits for, unless that has a GEMM.
  bool addWithSources(Operation *op, Ops &ops) const;
  /// Makes the best group that begins with `seed`, whose inputs are there.
  LogicalResult grow(Operation *seed);
  /// Makes groups of all that `last` waits for.
  LogicalResult placeSources(Operation *last);

  Block &block;
  function_ref<bool(FusionGroup &)> isWanted;
  DenseSet<Operation *> placed;
  std::vector<OpGroup> groups;
};

} // namespace

bool Grouper::addWithSources(Operation *op, Ops &ops) const {
  size_t next = ops.size();
  for (ops.insert(op); next < ops.size(); ++next) {
    if (isa<MatmulOp, DequantizeOp>(ops[next]) || ops.size() > maxGroupOps)
      return false;
    for (Value input : ops[next]->getOperands())
      if (isWaiting(input.getDefiningOp()))
        ops.insert(input.getDefiningOp());
  }
  return true;
}

LogicalResult Grouper::grow(Operation *seed) {
  Ops ops;
  ops.insert(seed);
  const OpGroup alone = makeGroup(ops);
  OpGroup best = alone;
  std::optional<FusionGroup> fused;
  if (failed(readGroup(best.ops, best.results)))
    return failure();
  int64_t least = countTraffic(best, ops);

  for (Operation *op = seed->getNextNode(); op->getNextNode();
       op = op->getNextNode()) {
    if (!isWaiting(op) || ops.contains(op) ||
        llvm::none_of(op->getOperands(), [&](Value input) {
          return ops.contains(input.getDefiningOp());
        }))
      continue;
    Ops longer = ops;
    if (!addWithSources(op, longer))
      continue;
    // What cannot be stored now may be used up by a later op.
    OpGroup group = makeGroup(longer);
    if (failed(readQuietly(group.ops, {})))
      continue;
    ops = longer;
    int64_t traffic = countTraffic(group, ops);
    if (traffic > least)
      continue;
    if (FailureOr<FusionGroup> whole = readQuietly(group.ops, group.results);
        succeeded(whole)) {
      std::tie(best, least) = std::pair(group, traffic);
      fused = std::move(*whole);
    }
  }
  if (fused && !isWanted(*fused))
    best = alone;
  placed.insert_range(best.ops);
  groups.push_back(best);
  return success();
}

LogicalResult Grouper::placeSources(Operation *last) {
  Ops sources;
  sources.insert(last);
  for (size_t next = 0; next < sources.size(); ++next)
    for (Value input : sources[next]->getOperands())
      if (isWaiting(input.getDefiningOp()))
        sources.insert(input.getDefiningOp());
  SmallVector<Operation *> ordered(llvm::drop_begin(sources));
  llvm::sort(ordered, [](Operation *first, Operation *second) {
    return first->isBeforeInBlock(second);
  });
  for (Operation *op : ordered)
    if (isFusible(op) && isWaiting(op) && failed(grow(op)))
      return failure();
  return success();
}

FailureOr<std::vector<OpGroup>> Grouper::run() {
  for (MatmulOp matmul : block.getOps<MatmulOp>())
    if (failed(placeSources(matmul)) || failed(grow(matmul)))
      return failure();
  if (failed(placeSources(block.getTerminator())))
    return failure();
  return groups;
}

FailureOr<std::vector<OpGroup>>
qgemm::findGroups(Block &block, function_ref<bool(FusionGroup &)> isWanted) {
  return Grouper(block, isWanted).run();
}
