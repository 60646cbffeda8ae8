//===- FormMaps.cpp - Elementwise ops of any dialect as maps --------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Transforms/FusionGroup.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

namespace qgemm {
#define GEN_PASS_DEF_FORMMAPSPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;

static bool isFloat(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type>(
      getElementTypeOrSelf(type));
}

static bool isUpstream(Operation *op) {
  return op && op->hasTrait<OpTrait::Elementwise>() &&
         op->getNumResults() == 1 &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

namespace {

/// Gathers scalar ops and the tensors that they read, and makes a map of them.
class MapBuilder {
public:
  explicit MapBuilder(Operation *op)
      : op(op), builder(op->getLoc(), op->getContext()) {
    builder.setInsertionPointToStart(&body.emplaceBlock());
  }

  /// The element of a tensor, or a scalar, in the body. Null after an error.
  Value get(Value value);
  /// Adds a copy of `scalar`, which may also work on tensors or in 16 bits.
  LogicalResult copy(Operation *scalar, bool rounds);
  /// Adds a copy of `block`, and returns what that yields, or null.
  Value copy(Block &block, ValueRange tensors);
  /// Replaces the op.
  LogicalResult finish(Value result, Value liveRows = nullptr);

  Value round(Value value, Type type) {
    type = getElementTypeOrSelf(type);
    return isFloat(type) && !type.isF32()
               ? RoundOp::create(builder, value, type)
               : value;
  }

  IRMapping scalars;

private:
  Operation *op;
  ImplicitLocOpBuilder builder;
  Region body;
  SmallVector<Value> inputs;
  int depth = 0;
};

} // namespace

Value MapBuilder::get(Value value) {
  if (Value known = scalars.lookupOrNull(value))
    return known;
  Operation *source = value.getDefiningOp();
  APFloat real(0.0F);
  APInt flag;
  if (isFloat(value.getType()) && matchPattern(value, m_ConstantFloat(&real))) {
    scalars.map(value,
                arith::ConstantOp::create(
                    builder, builder.getF32FloatAttr(real.convertToFloat())));
  } else if (matchPattern(value, m_ConstantInt(&flag)) &&
             flag.getBitWidth() == 1) {
    scalars.map(value, arith::ConstantOp::create(
                           builder, builder.getBoolAttr(flag.isOne())));
  } else if (isa<RankedTensorType>(value.getType()) &&
             isFloat(value.getType())) {
    inputs.push_back(value);
    scalars.map(value, body.addArgument(builder.getF32Type(), value.getLoc()));
  } else if (isUpstream(source) && ++depth < static_cast<int>(maxGroupOps)) {
    // No tensor holds conditions, so each user works them out.
    return succeeded(copy(source, /*rounds=*/true)) ? scalars.lookup(value)
                                                    : nullptr;
  } else {
    op->emitOpError()
        << "cannot be fused: it takes " << value.getType()
        << ", but a map takes constants and tensors of f16, bf16 or f32";
  }
  return scalars.lookupOrNull(value);
}

LogicalResult MapBuilder::copy(Operation *scalar, bool rounds) {
  if (isa<arith::ConstantOp>(scalar))
    return success();
  bool converts = isa<arith::ExtFOp, arith::TruncFOp>(scalar) &&
                  !scalar->getAttr("roundingmode");
  if (!converts && !MapOp::allows(scalar))
    return scalar->emitOpError("cannot be fused: a map has no such op");
  Value result = scalar->getResult(0);
  Type type = getElementTypeOrSelf(result);
  if (!isFloat(type) && !type.isSignlessInteger(1))
    return scalar->emitOpError() << "cannot be fused: it makes " << type
                                 << ", and not f16, bf16 or f32";
  for (Value operand : scalar->getOperands())
    if (!get(operand))
      return failure();
  Value made = scalars.lookup(scalar->getOperand(0));
  if (!converts) {
    made = builder.clone(*scalar, scalars)->getResult(0);
    made.setType(isFloat(type) ? builder.getF32Type() : type);
  }
  scalars.map(result, rounds ? round(made, type) : made);
  return success();
}

Value MapBuilder::copy(Block &block, ValueRange tensors) {
  for (auto [argument, tensor] :
       llvm::zip_equal(block.getArguments(), tensors)) {
    if (argument.use_empty() && isa<linalg::GenericOp>(op))
      continue;
    Value element = get(tensor);
    if (!element)
      return nullptr;
    scalars.map(argument, element);
  }
  for (Operation &scalar : block.without_terminator())
    if (failed(copy(&scalar, /*rounds=*/true)))
      return nullptr;
  return get(block.getTerminator()->getOperand(0));
}

LogicalResult MapBuilder::finish(Value result, Value liveRows) {
  if (!result)
    return failure();
  if (inputs.empty())
    return op->emitOpError("cannot be fused: it reads no tensor");
  YieldOp::create(builder, result);
  builder.setInsertionPoint(op);
  auto map =
      MapOp::create(builder, op->getResult(0).getType(), inputs, liveRows);
  map.getRegion().takeBody(body);
  op->replaceAllUsesWith(map);
  op->erase();
  return map.verifyInvariants();
}

/// Whether `indices` repeats `tensor` over `whole` as a map would.
static bool isBroadcast(AffineMap indices, Value tensor, ShapedType whole) {
  auto type = dyn_cast<ShapedType>(tensor.getType());
  if (!type)
    return true;
  std::optional<Broadcast> broadcast =
      findBroadcast(type.getShape(), whole.getShape());
  if (!broadcast)
    return false;
  bool isPerRow = type.getRank() == 1 && broadcast->hasRows;
  int64_t first = isPerRow ? 0 : whole.getRank() - type.getRank();
  return llvm::all_of(llvm::enumerate(indices.getResults()), [&](auto index) {
    auto side = static_cast<unsigned>(index.index());
    return type.getDimSize(side) == 1 ||
           index.value() == getAffineDimExpr(first + side, tensor.getContext());
  });
}

static LogicalResult convertGeneric(linalg::GenericOp generic) {
  if (generic.getNumResults() != 1 || !generic.isAllParallelLoops() ||
      !generic.getIndexingMapsArray().back().isIdentity() ||
      !isFloat(generic.getType(0)))
    return generic.emitOpError("cannot be fused: it must be elementwise, with "
                               "one result of f16, bf16 or f32");
  for (auto [operand, indices] :
       llvm::zip_equal(generic.getOperands(), generic.getIndexingMapsArray()))
    if (!isBroadcast(indices, operand, cast<ShapedType>(generic.getType(0))))
      return generic.emitOpError()
             << "cannot be fused: no map repeats " << operand.getType()
             << " as " << AffineMapAttr::get(indices) << " does";
  MapBuilder map(generic);
  return map.finish(map.copy(*generic.getBody(), generic.getOperands()));
}

static LogicalResult convertUpstream(Operation *op) {
  MapBuilder map(op);
  Value result = op->getResult(0);
  if (failed(map.copy(op, /*rounds=*/false)))
    return failure();
  return map.finish(map.scalars.lookup(result));
}

/// Moves into `user` the maps whose results it repeats, and the constants that
/// it reads. Such a map is then worked out once for a row or a column of each
/// thread.
static LogicalResult absorbRepeated(MapOp user) {
  auto findRepeated = [&](Value input) {
    auto source = input.getDefiningOp<MapOp>();
    return source && source.getType().getShape() != user.getType().getShape()
               ? source
               : nullptr;
  };
  if (llvm::none_of(user.getInputs(), [&](Value input) {
        return findRepeated(input) || matchPattern(input, m_Constant());
      }))
    return success();

  llvm::SetVector<Operation *> sources;
  sources.insert(user);
  for (size_t index = 0; index < sources.size(); ++index)
    for (Value input : cast<MapOp>(sources[index]).getInputs())
      if (MapOp source = findRepeated(input))
        sources.insert(source);
  SmallVector<Operation *> ordered(llvm::drop_begin(sources));
  llvm::sort(ordered, [](Operation *first, Operation *second) {
    return first->isBeforeInBlock(second);
  });

  MapBuilder map(user);
  for (Operation *each : ordered) {
    auto source = cast<MapOp>(each);
    Value yielded = map.copy(*source.getBody(), source.getInputs());
    if (!yielded)
      return failure();
    map.scalars.map(source.getResult(), map.round(yielded, source.getType()));
  }
  if (failed(map.finish(map.copy(*user.getBody(), user.getInputs()),
                        user.getLiveRows())))
    return failure();
  for (Operation *source : llvm::reverse(ordered))
    if (source->use_empty())
      source->erase();
  return success();
}

template <typename Op>
static void inheritLiveRows(Op op) {
  if (op.getLiveRows())
    return;
  int64_t rank = cast<ShapedType>(op->getResultTypes().front()).getRank();
  for (Value input : op->getOperands())
    if (Operation *source = input.getDefiningOp();
        source && getLiveRows(source) &&
        cast<ShapedType>(source->getResultTypes().front()).getRank() == rank)
      return op.getLiveRowsMutable().assign(getLiveRows(source));
}

LogicalResult qgemm::formMaps(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() ||
      llvm::none_of(function.getArgumentTypes(), llvm::IsaPred<TensorType>))
    return success();
  Block &block = function.front();
  for (Operation &op : llvm::make_early_inc_range(block)) {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    bool isReal =
        isUpstream(&op) && !getElementTypeOrSelf(op.getResult(0)).isInteger(1);
    if ((generic && failed(convertGeneric(generic))) ||
        (isReal && failed(convertUpstream(&op))))
      return failure();
  }
  for (MapOp map : llvm::make_early_inc_range(block.getOps<MapOp>()))
    if (failed(absorbRepeated(map)))
      return failure();
  for (Operation &op : block)
    llvm::TypeSwitch<Operation *>(&op)
        .Case<MapOp, SplitOp, SiluMulOp, ReduceOp, QuantizeOp>(
            [](auto each) { inheritLiveRows(each); });
  // Conditions, constants and empty tensors have served their purpose.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (!isa_and_present<QGemmDialect>(op.getDialect()) &&
        isOpTriviallyDead(&op))
      op.erase();
  return success();
}

namespace {

struct FormMaps : qgemm::impl::FormMapsPassBase<FormMaps> {
  void runOnOperation() override {
    if (failed(formMaps(getOperation())))
      signalPassFailure();
  }
};

} // namespace
