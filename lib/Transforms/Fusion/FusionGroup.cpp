//===- FusionGroup.cpp - The ops of one kernel ----------------------------===//

#include "qgemm/Transforms/FusionGroup.h"

#include "Exchange.h"
#include "ReadGemm.h"
#include "ReadRouting.h"
#include "Supported.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qgemm;

bool qgemm::isFusible(Operation *op) {
  return isa_and_present<MatmulOp, MapOp, SplitOp, SiluMulOp, ReduceOp,
                         QuantizeOp, RouteOp, DispatchOp, CombineOp>(op);
}

bool qgemm::holdsSource(func::FuncOp function) {
  return !function.isExternal() &&
         llvm::any_of(function.getOps(),
                      [](Operation &op) { return isFusible(&op); });
}

Value qgemm::getLiveRows(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<MatmulOp, MapOp, SplitOp, SiluMulOp, ReduceOp, QuantizeOp,
            DispatchOp>([](auto fusible) { return fusible.getLiveRows(); })
      .Default(nullptr);
}

static Attribute getArgumentAttribute(Value value, StringRef name) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  return function ? function.getArgAttr(argument.getArgNumber(), name)
                  : nullptr;
}

Attribute qgemm::findAlignment(Value value) {
  if (isa<BlockArgument>(value))
    return getArgumentAttribute(value, QGemmDialect::alignmentName);
  for (OpOperand &use : value.getUses())
    if (auto exit = dyn_cast<func::ReturnOp>(use.getOwner()))
      return exit.getParentOp().getResultAttr(use.getOperandNumber(),
                                              QGemmDialect::alignmentName);
  return nullptr;
}

std::optional<Operand> FusionGroup::findInput(Value tensor) const {
  for (Operand operand : inputs)
    if (values.at(operand) == tensor)
      return operand;
  return std::nullopt;
}

std::optional<Operand> FusionGroup::findOutput(Value tensor) const {
  for (auto [operand, value] : values)
    if (isOutput(operand) && value == tensor)
      return operand;
  return std::nullopt;
}

bool FusionGroup::isInFragments(Value tensor) const {
  return gemm && !tensor.getDefiningOp<QuantizeOp>() &&
         !pastExchange.contains(tensor) &&
         (pairing != Pairing::Interleaved || isWide(getColumns(tensor)));
}

bool FusionGroup::isTaken(Value input, bool inFragments) const {
  return llvm::any_of(input.getUsers(), [&](Operation *user) {
    return !isa<MatmulOp, DequantizeOp>(user) && !isOnSide(user) &&
           isInFragments(user->getResult(0)) == inFragments;
  });
}

/// The tensor for each of whose elements `op` does its work.
static Value getDomain(Operation *op) {
  return isa<ReduceOp, QuantizeOp, RouteOp>(op) ? op->getOperand(0)
                                                : op->getResult(0);
}

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

static Pairing getPairing(Operation *op) {
  if (auto split = dyn_cast<SplitOp>(op); split && split.getInterleaved())
    return Pairing::Interleaved;
  return isa<SplitOp, SiluMulOp>(op) ? Pairing::Halves : Pairing::None;
}

/// Roughly, for each value.
static int countInstructions(MapOp map) {
  int count = 1;
  for (Operation &op : map.getBody()->without_terminator())
    count += llvm::TypeSwitch<Operation *, int>(&op)
                 .Case([](arith::ConstantOp) { return 0; })
                 .Case<math::ExpOp, SigmoidOp, SiluOp>([](auto) { return 4; })
                 .Case<arith::DivFOp, math::ExpM1Op, math::LogOp, math::Log2Op,
                       math::Log1pOp, math::TanhOp, math::ErfOp, GeluOp>(
                     [](auto) { return 10; })
                 .Default(1);
  return count;
}

namespace {

class Reader {
public:
  explicit Reader(ArrayRef<Operation *> ops) : first(ops.front()) {
    group.ops.assign(ops);
  }
  FailureOr<FusionGroup> read(ValueRange results);

private:
  bool isInside(Value tensor) const {
    return llvm::is_contained(group.ops, tensor.getDefiningOp());
  }

  LogicalResult findSource();
  void findSideReductions();
  LogicalResult findShape();
  LogicalResult readReduce(ReduceOp reduce);
  LogicalResult checkShape(Operation *op);
  LogicalResult readMatmul();
  LogicalResult readRouted();
  LogicalResult readCounts();
  LogicalResult readInput(Operation *op, Value tensor, Value whole);
  LogicalResult readInputs(Operation *op);
  LogicalResult readOutput(Value result);
  LogicalResult add(Buffer buffer, Value tensor);
  void describeWork();

  FusionGroup group;
  /// The op that reads other rows than it makes, or null.
  Operation *source = nullptr;
  /// The first op that is not on the side.
  Operation *first;
  Signature &signature = group.signature;
  int64_t &columns = group.rows.columns;
};

} // namespace

LogicalResult Reader::findSource() {
  for (Operation *op : group.ops) {
    if (isa<RouteOp>(op) && group.ops.size() > 1)
      return op->emitOpError("needs a kernel of its own");
    if (!isa<MatmulOp, RouteOp, DispatchOp, CombineOp>(op))
      continue;
    if (Operation *other = std::exchange(source, op))
      return op->getName() == other->getName()
                 ? op->emitOpError("is the second of its kind in one kernel")
                 : op->emitOpError("cannot share a kernel with a ")
                       << other->getName();
  }
  group.matmul = dyn_cast_if_present<MatmulOp>(source);
  group.route = dyn_cast_if_present<RouteOp>(source);
  group.dispatch = dyn_cast_if_present<DispatchOp>(source);
  group.combine = dyn_cast_if_present<CombineOp>(source);
  return success();
}

void Reader::findSideReductions() {
  auto isShort = [&](Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    return reduce && reduce.isWhole() && !isInside(reduce.getInput()) &&
           reduce.getLength() <= maxSideRow;
  };
  auto *other = llvm::find_if_not(group.ops, isShort);
  if (other == group.ops.end())
    return;
  first = *other;
  // A row kernel holds rows of its own length anyway.
  for (Operation *op : llvm::make_filter_range(group.ops, isShort))
    if (group.matmul || getShape(getDomain(op)) != getShape(getDomain(first)))
      group.sideReductions.push_back(cast<ReduceOp>(op));
}

LogicalResult Reader::readReduce(ReduceOp reduce) {
  if (reduce.isWhole()) {
    group.rows.reduces = true;
    return success();
  }
  int64_t length = reduce.getLength();
  if (!isSharedByLanes(length))
    return reduce.emitOpError()
           << "has blocks of " << length
           << " columns, but needs whole rows or a power of two from 16 to 512";
  group.rows.reducedBlock =
      std::max(group.rows.reducedBlock, static_cast<int>(length));
  return success();
}

LogicalResult Reader::findShape() {
  findSideReductions();
  Value domain = getDomain(first);
  for (Operation *op : group.ops) {
    if (group.isOnSide(op))
      continue;
    if (getShape(getDomain(op)).size() < 2)
      return op->emitOpError(
          "has no rows, so only another map can use its result");
    if (isa<QuantizeOp>(op) &&
        std::exchange(group.quantize, cast<QuantizeOp>(op)))
      return op->emitOpError("is the second of its kind in one kernel");
    if (isa<ReduceOp>(op) && failed(readReduce(cast<ReduceOp>(op))))
      return failure();
    signature.columns = std::max(signature.columns, getColumns(getDomain(op)));
    if (group.pairing == Pairing::None && getPairing(op) != Pairing::None) {
      group.pairing = getPairing(op);
      domain = getDomain(op);
      signature.columns = std::max(signature.columns, 2 * getColumns(domain));
    }
  }
  columns = getColumns(domain);
  if (ShapedType::isStatic(getRows(domain)))
    group.m = getRows(domain);
  if (group.quantize)
    group.rows.quantization = group.quantize.getQuantization();
  if (Value counts = getLiveRows(first)) {
    signature.moeLayout =
        countExperts(domain) ? MoeLayout::Masked : MoeLayout::Ragged;
    signature.experts = getColumns(counts);
  } else if (countExperts(domain)) {
    return first->emitOpError("works on a stack, and so needs live_rows");
  }
  return success();
}

LogicalResult Reader::checkShape(Operation *op) {
  if (getShape(getDomain(op)).drop_back() !=
          getShape(getDomain(first)).drop_back() ||
      getLiveRows(op) != getLiveRows(first))
    return op->emitOpError("has other rows than the rest of its kernel");
  int64_t width = getColumns(getDomain(op));
  if (width != columns && !group.isOnSide(op) &&
      !(group.isWide(width) && isa<MatmulOp, MapOp>(op)))
    return op->emitOpError("has other columns than the rest of its kernel");
  if (getPairing(op) != Pairing::None && getPairing(op) != group.pairing)
    return op->emitOpError("pairs other columns than the rest of its kernel");
  return success();
}

LogicalResult Reader::add(Buffer buffer, Value tensor) {
  StringRef name = getName(buffer.operand);
  if (cast<RankedTensorType>(tensor.getType()).getEncoding())
    return emitError(tensor.getLoc())
           << name << " has an encoding, which is not supported";
  if (signature.buffers.size() + 1 >= maxKernelOperands)
    return emitError(tensor.getLoc()) << "a kernel can have at most "
                                      << maxKernelOperands - 1 << " operands";
  if (auto bytes = dyn_cast_if_present<IntegerAttr>(findAlignment(tensor))) {
    buffer.alignment = static_cast<int>(bytes.getValue().getZExtValue());
    if (buffer.alignment < getByteWidth(buffer.type))
      return emitError(tensor.getLoc())
             << name << " has an alignment of " << buffer.alignment
             << ", less than one element";
    if (group.gemm &&
        (buffer.operand <= Operand::Groups ||
         (buffer.operand == Operand::Out && group.ops.size() == 1)))
      group.gemm->alignments[static_cast<size_t>(buffer.operand)] =
          buffer.alignment;
  }
  if (getShape(tensor).size() == 3 ||
      (buffer.operand == Operand::OutSums && getShape(tensor).size() == 2))
    buffer.planes = getShape(tensor).front();
  if (buffer.operand == Operand::Groups || buffer.operand == Operand::Ids)
    buffer.isConstant =
        bool(getArgumentAttribute(tensor, QGemmDialect::constantName));
  signature.add(buffer);
  group.values[buffer.operand] = tensor;
  return success();
}

LogicalResult Reader::readMatmul() {
  std::map<Operand, Value> values;
  FailureOr<GemmSpec> gemm = readGemm(group.matmul, values);
  if (failed(gemm))
    return failure();
  gemm->constantWeights = llvm::all_of(values, [](auto entry) {
    return !isWeight(entry.first) ||
           getArgumentAttribute(entry.second, QGemmDialect::constantName);
  });
  group.gemm = *gemm;
  signature.moeLayout = gemm->moeLayout;
  signature.experts = gemm->experts;
  for (auto [operand, value] : values) {
    if (isInside(value))
      return group.matmul.emitOpError(
          "cannot share a kernel with what makes its operands");
    if (failed(add(gemm->describe(operand), value)))
      return failure();
  }
  return success();
}

LogicalResult Reader::readRouted() {
  for (auto [buffer, tensor] : readRouting(source)) {
    if (isInside(tensor))
      return source->emitOpError(
          "cannot share a kernel with what makes its operands");
    if (failed(add(buffer, tensor)))
      return failure();
  }
  if (group.combine && !group.combine.getUnsummed())
    signature.topK = group.combine.getTopK();
  if (group.route) {
    signature.topK = group.route.getTopK();
    signature.experts = getColumns(group.route.getCounts());
  }
  return success();
}

LogicalResult Reader::readCounts() {
  Value counts = getLiveRows(first);
  if (!counts || group.matmul)
    return success();
  return add({Operand::Groups,
              ElementType::I32,
              {},
              {signature.experts},
              0,
              sizeof(int32_t)},
             counts);
}

/// `op` takes `tensor` for each element of `whole`.
LogicalResult Reader::readInput(Operation *op, Value tensor, Value whole) {
  if (isInside(tensor)) {
    Operation *maker = tensor.getDefiningOp();
    auto reduce = dyn_cast<ReduceOp>(maker);
    if (reduce ? reduce.isWhole() && isa<MapOp>(op)
               : !isa<QuantizeOp>(maker) && getShape(tensor) == getShape(whole))
      return success();
    return op->emitOpError(
        "cannot share a kernel with what makes its operands");
  }
  auto [hasRows, hasColumns] =
      findBroadcast(getShape(tensor), getShape(whole)).value_or(Broadcast());
  bool isA = hasRows && hasColumns && !signature.find(Operand::A);
  Buffer buffer{.operand = isA ? Operand::A : signature.findUnused(Operand::In),
                .type = getElementType(tensor),
                .rows = hasRows ? Extent::perRow() : Extent(),
                .columns = {hasColumns ? getColumns(whole) : 1}};
  buffer.alignToRows();
  if (std::optional<Operand> known = group.findInput(tensor)) {
    if (signature[*known].rows != buffer.rows)
      return op->emitOpError(
          "takes for rows what its kernel takes for columns");
    return success();
  }
  group.inputs.push_back(buffer.operand);
  return add(buffer, tensor);
}

LogicalResult Reader::readInputs(Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return success(llvm::all_of(map.getInputs(), [&](Value input) {
      return succeeded(readInput(op, input, map));
    }));
  if (failed(readInput(op, op->getOperand(0), op->getOperand(0))))
    return failure();
  Value given = op == group.quantize ? group.quantize.getGivenScale() : nullptr;
  if (!given)
    return success();
  if (isInside(given))
    return op->emitOpError("cannot share a kernel with what makes its scale");
  return add(
      group.quantize.getQuantization().describe(Operand::GivenScale, columns),
      given);
}

LogicalResult Reader::readOutput(Value result) {
  Operation *op = result.getDefiningOp();
  if (group.findOutput(result))
    return op->emitOpError("has a result that one kernel returns twice");
  if (op == group.quantize) {
    Operand role = result == group.quantize.getCodes()   ? Operand::Out
                   : result == group.quantize.getScale() ? Operand::OutScale
                   : result == group.quantize.getZero()  ? Operand::OutZero
                                                         : Operand::OutSums;
    Buffer buffer = group.quantize.getQuantization().describe(role, columns);
    buffer.operand = signature.findUnused(role);
    return add(buffer, result);
  }
  if (op == group.route) {
    Buffer buffer = describeRouted(group.route, result);
    buffer.operand = signature.findUnused(Operand::Out);
    return add(buffer, result);
  }
  if (group.isOnSide(op))
    return op->emitOpError("cannot be stored by a kernel of other columns");
  if (group.isWide(getColumns(getDomain(op))) &&
      !(group.gemm && group.pairing == Pairing::Interleaved))
    return op->emitOpError("cannot be stored by a kernel that splits it");
  Buffer buffer{signature.findUnused(Operand::Out),
                getElementType(result),
                Extent::perRow(),
                {getColumns(result)}};
  buffer.alignToRows();
  return add(buffer, result);
}

void Reader::describeWork() {
  EpilogueSpec epilogue;
  for (Operation *op : group.ops)
    if (auto map = dyn_cast<MapOp>(op))
      epilogue.instructions += countInstructions(map);
  int runs = 0;
  for (Operand operand : group.inputs) {
    const Buffer &input = signature[operand];
    runs += input.columns.count > 1 ? getByteWidth(input.type) / 2 : 0;
    if (input.rows.followsM())
      epilogue.rowBytes += input.columns.count * getByteWidth(input.type);
  }
  const std::optional<Quantization> &how = group.rows.quantization;
  // With no scale to wait for, ptxas gates and encodes a whole run at once.
  bool isGatedAtOnce = group.pairing != Pairing::None && how && !how->scale;
  if (epilogue.instructions != 0 || isGatedAtOnce)
    group.rows.extraRuns = runs > 3 ? 2 : 1;
  // All of a token's rows are on their way at once, as is a row on the side.
  if ((group.combine && signature.topK > 1) || !group.sideReductions.empty())
    group.rows.extraRuns = 2;
  // Its work items are the experts, and the slots that have none.
  if (group.route)
    columns = signature.experts + 1;
  if (!group.gemm || group.ops.size() == 1)
    return;

  int stores = 0;
  for (const Buffer &output : signature.buffers) {
    if (getRole(output.operand) != Operand::Out)
      continue;
    epilogue.rowBytes += output.columns.count * getByteWidth(output.type);
    bool isStaged =
        ++stores == 1 && !group.exchanged && getByteWidth(output.type) == 2;
    epilogue.storeAlignment = isStaged ? output.alignment : 0;
  }
  if (group.pairing == Pairing::Halves && group.isWide(group.gemm->n))
    epilogue.parts = 2;
  if (group.exchanged)
    epilogue.rowVectorColumns =
        std::max(group.rows.reducedBlock,
                 static_cast<int>(how && how->scale
                                      ? how->scale->blocking.columns.size
                                      : runLength)) *
        (group.pairing == Pairing::Interleaved ? 2 : 1);
  epilogue.reducesBlocks = group.rows.reducedBlock != 0;
  epilogue.reducedInputs = static_cast<int>(group.sideReductions.size());
  group.gemm->epilogue = epilogue;
}

FailureOr<FusionGroup> Reader::read(ValueRange results) {
  if (group.ops.size() > maxGroupOps)
    return group.ops.back()->emitOpError()
           << "is past the " << maxGroupOps << " ops that a kernel can have";
  if (failed(findSource()) || failed(findShape()) ||
      (source && failed(group.matmul ? readMatmul() : readRouted())))
    return failure();
  for (Operation *op : group.ops)
    if (failed(checkShape(op)) || (op != source && failed(readInputs(op))))
      return failure();
  if (failed(readCounts()))
    return failure();
  if (group.matmul && failed(findExchange(group)))
    return failure();
  for (Value result : results)
    if (failed(readOutput(result)))
      return failure();
  describeWork();

  std::string reason = checkRows(group.rows);
  if (reason.empty() && group.gemm)
    reason = checkEpilogue(*group.gemm, group.rows, !group.inputs.empty());
  if (!reason.empty())
    return group.ops.back()->emitOpError(reason);
  return std::move(group);
}

FailureOr<FusionGroup> qgemm::readGroup(ArrayRef<Operation *> ops,
                                        ValueRange results) {
  return Reader(ops).read(results);
}

FailureOr<FusionGroup> qgemm::readKernel(func::FuncOp function) {
  Operation *exit = function.getBody().hasOneBlock()
                        ? function.front().getTerminator()
                        : nullptr;
  if (!isa_and_present<func::ReturnOp>(exit) || exit->getNumOperands() == 0 ||
      !llvm::all_of(exit->getOperands(), [](Value result) {
        return isFusible(result.getDefiningOp());
      }))
    return function.emitOpError(
        "must return what qgemm's ops compute to be one kernel");
  SmallVector<Operation *> ops;
  for (Operation &op : function.front().without_terminator()) {
    bool isMultiplied = isa<DequantizeOp>(op) &&
                        llvm::all_of(op.getUsers(), llvm::IsaPred<MatmulOp>);
    if (op.use_empty() || !(isFusible(&op) || isMultiplied))
      return op.emitOpError(
          "is not part of the kernel whose results are returned");
    if (isa<QuantizeOp, RouteOp>(op) &&
        llvm::any_of(op.getResults(),
                     [](Value result) { return result.use_empty(); }))
      return op.emitOpError("has a result that its kernel does not return");
    if (!isMultiplied)
      ops.push_back(&op);
  }
  for (BlockArgument argument : function.getArguments())
    if (argument.use_empty())
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber() << " is never used";

  FailureOr<FusionGroup> group = readGroup(ops, exit->getOperands());
  if (succeeded(group))
    for (auto [operand, value] : group->values)
      if (!isOutput(operand) && !isa<BlockArgument>(value))
        return emitError(value.getLoc())
               << getName(operand) << " must be an argument of the function";
  return group;
}
