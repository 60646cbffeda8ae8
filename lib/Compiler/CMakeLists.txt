qgemm_add_library(QGemmCompiler MLIR
  SOURCES Assembler.cpp Backend.cpp Compiler.cpp Edit.cpp GpuImage.cpp
    KernelPlan.cpp KernelQueue.cpp Nesting.cpp PassPipeline.cpp Program.cpp
    Session.cpp
  LINK QGemmConversion QGemmRuntime QGemmSupport MLIRBuiltinToLLVMIRTranslation
    MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation MLIRParser
    MLIRTransforms ${QGEMM_LLVM_LIBRARIES})

qgemm_add_library(QGemmOptTool MLIR SOURCES OptTool.cpp LINK QGemmCompiler MLIROptLib)
