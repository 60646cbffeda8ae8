//===- PassPipeline.cpp - The passes, in order ----------------------------===//

#include "qgemm/Compiler/PassPipeline.h"

#include "qgemm/Conversion/Passes.h"
#include "qgemm/Transforms/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace qgemm;

void qgemm::registerDialects(DialectRegistry &registry) {
  registry.insert<QGemmDialect, qthread::QThreadDialect, qtile::QTileDialect,
                  arith::ArithDialect, func::FuncDialect, math::MathDialect,
                  linalg::LinalgDialect, scf::SCFDialect, tensor::TensorDialect,
                  vector::VectorDialect>();
}

void qgemm::addKernelPasses(OpPassManager &module, bool twoLevelAccumulation) {
  module.addPass(createDropCallersPass());
  module.addNestedPass<func::FuncOp>(createTilePass());
  module.addPass(createOutlineReorderPass());
  OpPassManager &functions = module.nest<func::FuncOp>();
  functions.addPass(createPlaceScalesPass());
  if (twoLevelAccumulation)
    functions.addPass(createTwoLevelAccumulationPass());
  functions.addPass(createSplitKPass());
  functions.addPass(createStageStoresPass());
  functions.addPass(createSumChunksPass());
  functions.addPass(createPipelinePass());
  functions.addPass(createSkewLoopsPass());
  functions.addPass(createWarpSpecializePass());
  functions.addPass(createPaceLoadsPass());
  functions.addPass(createUnfoldScalesPass());
  functions.addPass(createNarrowTilesPass());
  functions.addPass(createMergeMmaPass());
  functions.addPass(createOverlapMmaPass());
  functions.addPass(createLookAheadPass());
  functions.addPass(createPaceStoresPass());
  functions.addPass(createCanonicalizerPass());
  functions.addPass(createUnrollStepsPass());
  functions.addPass(createPlanSharedMemoryPass());
  functions.addPass(createTileToThreadPass());
  functions.addPass(createCSEPass());
}

namespace {

struct ToNvvmOptions : PassPipelineOptions<ToNvvmOptions> {
  Option<int64_t> m{
      *this, "m",
      llvm::cl::desc("The M to choose for, unless the types fix it"),
      llvm::cl::init(SelectSchedulePassOptions().expectedM)};
  Option<std::string> arch{
      *this, "arch", llvm::cl::desc("Replaces each function's qgemm.arch")};
};

} // namespace

void qgemm::registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  qgemm::registerTransformsPasses();
  qgemm::registerConversionPasses();
  PassPipelineRegistration<ToNvvmOptions>(
      "qgemm-to-nvvm", "Compiles each function to kernels in NVVM",
      [](OpPassManager &module, const ToNvvmOptions &options) {
        module.addPass(
            createFusePass({.expectedM = options.m, .arch = options.arch}));
        module.addNestedPass<func::FuncOp>(
            createSelectSchedulePass({options.m, options.arch}));
        addKernelPasses(module, /*twoLevelAccumulation=*/true);
        module.addPass(createThreadToNvvmPass());
      });
}
