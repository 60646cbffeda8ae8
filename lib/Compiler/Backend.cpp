//===- Backend.cpp - From NVVM to PTX -------------------------------------===//

#include "Backend.h"

#include "qgemm/Support/Error.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace qgemm;

void qgemm::registerBackendDialects(mlir::DialectRegistry &registry) {
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  mlir::registerNVVMDialectTranslation(registry);
}

static std::unique_ptr<TargetMachine>
createMachine(const Architecture &architecture, int ptxVersion) {
  Triple triple("nvptx64-nvidia-cuda");
  static const Target *target = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string unused;
    return TargetRegistry::lookupTarget(triple, unused);
  }();
  // Multiplies and adds stay apart, so that the IR alone decides the rounding.
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  return std::unique_ptr<TargetMachine>(target->createTargetMachine(
      triple, architecture.name, "+ptx" + std::to_string(ptxVersion), options,
      std::nullopt, std::nullopt, CodeGenOptLevel::Default));
}

static void optimize(Module &module, TargetMachine &machine) {
  // Whole warps must execute our inline PTX together.
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction);
          call && call->isInlineAsm() &&
          cast<InlineAsm>(call->getCalledOperand())->hasSideEffects())
        call->setConvergent();

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraphs;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);

  // The loops already have their final shape, so only clean-ups are wanted.
  // The scalariser is quadratic in chains of insertions, so those fold first.
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(
      passes, "function(instsimplify,scalarizer<min-bits=32>,early-cse,"
              "simplifycfg,loop-mssa(licm),instcombine<no-verify-fixpoint>,"
              "early-cse<memssa>,adce)"));
  passes.run(module, modules);
}

/// Threads that both load and multiply have no registers for ptxas to unroll
/// with.
static void keepLoopsRolled(Module &module) {
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    LoopInfo loops{DominatorTree(function)};
    for (Loop *loop : loops.getLoopsInPreorder())
      loop->setLoopAlreadyUnrolled();
  }
}

Expected<std::string> qgemm::runBackend(mlir::ModuleOp module,
                                        const Architecture &architecture,
                                        int ptxVersion, BackendOutput output) {
  LLVMContext context;
  // Passes spend a tenth of their time on names that PTX does not keep.
  context.setDiscardValueNames(output != BackendOutput::Llvm);
  std::unique_ptr<Module> translated =
      mlir::translateModuleToLLVMIR(module, context, "qgemm");
  if (!translated)
    return makeRunFailure("the kernel could not be translated to LLVM IR");
  std::unique_ptr<TargetMachine> machine =
      createMachine(architecture, ptxVersion);
  translated->setTargetTriple(machine->getTargetTriple());
  translated->setDataLayout(machine->createDataLayout());
  optimize(*translated, *machine);
  if (!architecture.hasTma)
    keepLoopsRolled(*translated);

  SmallString<0> text;
  raw_svector_ostream stream(text);
  if (output == BackendOutput::Llvm) {
    stream << *translated;
    return std::string(text);
  }
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                   CodeGenFileType::AssemblyFile))
    return makeRunFailure("this LLVM cannot emit PTX");
  passes.run(*translated);
  return std::string(text);
}
