//===- ThreadToNvvm.cpp - Lower kernels to NVVM and LLVM ------------------===//

#include "qgemm/Conversion/Passes.h"

#include "NvvmEmitter.h"
#include "QThread/QThread.h"
#include "qgemm/Transforms/Kernel.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace qgemm {
#define GEN_PASS_DEF_THREADTONVVMPASS
#include "qgemm/Conversion/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;

using qthread::QThreadDialect;

/// A declaration of no size stands for the launch's dynamic shared memory.
static LLVM::GlobalOp declareSharedMemory(ModuleOp module) {
  constexpr uint64_t swizzlePeriod = 1024;
  ImplicitLocOpBuilder builder(module.getLoc(), module.getContext());
  auto global = LLVM::GlobalOp::create(
      builder, LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
      /*isConstant=*/false, LLVM::Linkage::External, "shared_memory",
      /*value=*/Attribute(), swizzlePeriod,
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  SymbolTable(module).insert(global, module.getBody()->begin());
  return global;
}

/// Restates a kernel's attributes in NVVM's terms.
static void markKernel(func::FuncOp kernel) {
  using NVVM::NVVMDialect;
  LaunchShape launch = LaunchShape::get(kernel);
  if (!kernel->removeAttr(QThreadDialect::LaunchAttrHelper::getNameStr()))
    return;
  Builder builder(kernel);
  kernel->setAttr(NVVMDialect::getKernelFuncAttrName(), builder.getUnitAttr());
  // These two fix the registers at entry, without which `setmaxnreg` is
  // ignored.
  kernel->setAttr(NVVMDialect::getMaxntidAttrName(),
                  builder.getDenseI32ArrayAttr({launch.threads, 1, 1}));
  kernel->setAttr(NVVMDialect::getMinctasmAttrName(),
                  builder.getI32IntegerAttr(launch.occupancy));
  if (launch.clusterSize > 1)
    kernel->setAttr(NVVMDialect::getClusterDimAttrName(),
                    builder.getDenseI32ArrayAttr({launch.clusterSize, 1, 1}));

  constexpr unsigned mapBytes = 128;
  constexpr int64_t mapAlignment = 64;
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    kernel.removeArgAttr(index,
                         QThreadDialect::ParameterAttrHelper::getNameStr());
    if (!isa<qthread::TensorMapType>(type))
      continue;
    kernel.setArgAttr(
        index, LLVM::LLVMDialect::getByValAttrName(),
        TypeAttr::get(LLVM::LLVMArrayType::get(builder.getI8Type(), mapBytes)));
    kernel.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                      builder.getI64IntegerAttr(mapAlignment));
    kernel.setArgAttr(index, NVVMDialect::getGridConstantAttrName(),
                      builder.getUnitAttr());
  }
}

/// Makes a branch of a loop whose count of trips is a condition. LLVM would
/// lift all of an epilogue's addresses out of the loop, until they spilled.
static void simplifyOptionalLoop(scf::ForOp loop) {
  auto trips = loop.getUpperBound().getDefiningOp<arith::ExtUIOp>();
  if (!trips || !trips.getIn().getType().isInteger(1) ||
      !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()))
    return;
  IRRewriter rewriter(loop);
  auto branch = scf::IfOp::create(rewriter, loop.getLoc(),
                                  loop.getResultTypes(), trips.getIn(),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  SmallVector<Value> arguments{loop.getLowerBound()};
  llvm::append_range(arguments, loop.getInitArgs());
  rewriter.mergeBlocks(loop.getBody(), branch.thenBlock(), arguments);
  rewriter.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(rewriter, loop.getLoc(), loop.getInitArgs());
  rewriter.replaceOp(loop, branch);
}

namespace {

struct ThreadToNvvm : qgemm::impl::ThreadToNvvmPassBase<ThreadToNvvm> {
  void runOnOperation() override {
    MLIRContext *context = &getContext();
    LLVM::GlobalOp sharedMemory = declareSharedMemory(getOperation());
    llvm::for_each(getOperation().getOps<func::FuncOp>(), markKernel);
    getOperation().walk(simplifyOptionalLoop);

    LLVMTypeConverter converter(context);
    converter.addConversion([=](qthread::TensorMapType) -> Type {
      return LLVM::LLVMPointerType::get(context);
    });
    RewritePatternSet patterns(context);
    NvvmLowerings lowerings(patterns, converter, sharedMemory);
    addIntrinsicLowerings(lowerings);
    addInlinePtxLowerings(lowerings);
    populateSCFToControlFlowConversionPatterns(patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    populateFuncToLLVMConversionPatterns(converter, patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns);

    ConversionTarget target(*context);
    target.addLegalOp<ModuleOp>();
    target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
    if (failed(
            applyFullConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
