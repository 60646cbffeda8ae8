//===- TileToThread.cpp - Lower qtile to qthread --------------------------===//

#include "qgemm/Conversion/Passes.h"

#include "Loads.h"
#include "qgemm/Transforms/Kernel.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace qgemm {
#define GEN_PASS_DEF_TILETOTHREADPASS
#include "qgemm/Conversion/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static bool isMatrix(Value value) { return isa<GlobalType>(value.getType()); }

/// The pass that `op` is still waiting for, if any.
static StringRef findMissingPass(Operation *op, const Schedule &schedule) {
  if (getLoadedMatrix(op) && !isa<RingFillOp, StartLoadsOp>(op->getParentOp()))
    return "qgemm-pipeline";
  if (isa<RingCreateOp>(op) && !schedule.getArchitecture().hasTma)
    return "qgemm-skew-loops";
  if (auto fill = dyn_cast<RingFillOp>(op))
    for (RingWaitOp wait : op->getBlock()->getOps<RingWaitOp>())
      if (wait.getRing() == fill.getRing())
        return "qgemm-warp-specialize";
  if (isa<ReorderOp>(op))
    return "qgemm-outline-reorder";
  if (auto decode = dyn_cast<DecodeOp>(op); decode && decode.getWide())
    return "qgemm-unfold-scales";
  if (isa<MmaOp>(op))
    return schedule.wgmma ? "qgemm-overlap-mma" : "qgemm-merge-mma";
  if (isa<AllocOp, RingCreateOp, MailboxCreateOp>(op) && !op->hasAttr("offset"))
    return "qgemm-plan-shared-memory";
  return {};
}

static LogicalResult checkReady(Operation *op, func::FuncOp kernel) {
  if (StringRef pass = findMissingPass(op, getSchedule(kernel)); !pass.empty())
    return op->emitOpError()
           << "cannot be lowered before " << pass << " has run";
  if (auto clip = dyn_cast<ClipOp>(op); clip && getMatrixView(clip.getMatrix()))
    return op->emitOpError("must clip an argument of the kernel");
  if (isa<RingCreateOp>(op) &&
      llvm::none_of(op->getUsers(), llvm::IsaPred<RingFillOp>))
    return op->emitOpError("makes a ring that nothing fills");
  for (Value operand : op->getOperands()) {
    if (isMatrix(operand) &&
        (!(llvm::is_contained(kernel.getArguments(), operand) ||
           getMatrixView(operand)) ||
         !isa<QTileDialect>(op->getDialect())))
      return op->emitOpError("must not pass a matrix on: only the kernel's "
                             "arguments can be loaded and stored");
    if (operand.getDefiningOp<ClipOp>() && getLoadedMatrix(op))
      return op->emitOpError("cannot load from a clipped matrix");
    if (isa<RingType>(operand.getType()) &&
        !operand.getDefiningOp<RingCreateOp>())
      return op->emitOpError("must take its ring straight from a ring.create");
  }
  return success();
}

static LogicalResult checkReady(func::FuncOp kernel) {
  if (kernel.getNumResults() != 0 ||
      !kernel.getArgument(0).getType().isSignlessInteger(32) ||
      !llvm::all_of(kernel.getArguments().drop_front(), isMatrix))
    return kernel.emitOpError("must take M and matrices, and return nothing");
  return failure(kernel
                     .walk<WalkOrder::PreOrder>([&](Operation *op) {
                       return WalkResult(checkReady(op, kernel));
                     })
                     .wasInterrupted());
}

namespace {

struct TileToThread : qgemm::impl::TileToThreadPassBase<TileToThread> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (kernel.isExternal() || llvm::none_of(kernel.getArguments(), isMatrix))
      return;
    if (failed(checkReady(kernel)))
      return signalPassFailure();

    Frame frame(kernel);
    kernel.walk([&](RingFillOp fill) {
      frame.fillArrivals[fill.getRing()] += Loads(fill).countArrivals();
    });

    Type word = IntegerType::get(&getContext(), 32);
    TypeConverter converter;
    converter.addConversion([](Type type) { return type; });
    converter.addConversion(
        [](FragmentType type) -> Type { return getRegisterType(type); });
    converter.addConversion([=](OperandType type) -> Type {
      return VectorType::get(type.countRegisters(), word);
    });
    converter.addConversion([](RunType type) -> Type {
      return VectorType::get(RunType::length,
                             Float32Type::get(type.getContext()));
    });
    converter.addConversion([=](SharedType) { return word; });
    converter.addConversion([=](RingType) { return word; });
    converter.addConversion([=](MailboxesType) { return word; });

    RewritePatternSet patterns(&getContext());
    TileLowerings lowerings(patterns, converter, frame);
    addMathLowerings(lowerings);
    addDecodeLowerings(lowerings);
    addExpertLowerings(lowerings);
    addRunLowerings(lowerings);
    addElementwiseLowerings(lowerings);
    addInputLowerings(lowerings);
    addRingLowerings(lowerings);
    addStoreLowerings(lowerings);
    addSplitKExchangeLowerings(lowerings);
    addTableLowerings(lowerings);
    addOrderLowerings(lowerings);
    addCpAsyncLowerings(lowerings);
    addProductLowerings(lowerings);

    ConversionTarget target(getContext());
    target.addIllegalDialect<QTileDialect>();
    target.addLegalDialect<arith::ArithDialect, math::MathDialect,
                           qthread::QThreadDialect, vector::VectorDialect>();
    scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                         target);
    if (failed(applyPartialConversion(kernel, target, std::move(patterns))))
      return signalPassFailure();
    frame.replaceMatrices();
    kernel->removeAttr(QGemmDialect::scheduleName);
    kernel->removeAttr(QGemmDialect::architectureName);
  }
};

} // namespace
