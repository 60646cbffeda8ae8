qgemm_add_library(QGemmTarget MLIR
  SOURCES Backend.cpp Compiler.cpp Layer.cpp Nesting.cpp Pipeline.cpp
    Program.cpp Session.cpp
  LINK
    QGemmConversion
    MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation
    MLIRNVVMToLLVMIRTranslation MLIRParser MLIRTransforms
    ${QGEMM_LLVM_LIBRARIES})

qgemm_add_library(QGemmOptTool MLIR SOURCES OptTool.cpp LINK QGemmTarget MLIROptLib)
