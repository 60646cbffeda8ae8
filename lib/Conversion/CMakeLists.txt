add_subdirectory(${PROJECT_SOURCE_DIR}/include/qgemm/Conversion
  ${PROJECT_BINARY_DIR}/include/qgemm/Conversion)

qgemm_add_library(QGemmConversion MLIR
  SOURCES
    ThreadToNvvm/InlinePtx.cpp ThreadToNvvm/Intrinsics.cpp
    ThreadToNvvm/ThreadToNvvm.cpp
    TileToThread/Decode.cpp TileToThread/DecodeBytes.cpp
    TileToThread/Elementwise.cpp TileToThread/Encode.cpp
    TileToThread/Experts.cpp TileToThread/Runs.cpp
    TileToThread/Numbers.cpp TileToThread/Orders.cpp TileToThread/Strip.cpp
    TileToThread/Emitter.cpp TileToThread/Frame.cpp TileToThread/Loads.cpp
    TileToThread/Mail.cpp TileToThread/Math.cpp TileToThread/Pieces.cpp
    TileToThread/Products.cpp TileToThread/Rings.cpp
    TileToThread/Stores.cpp TileToThread/TileToThread.cpp
  LINK
    QGemmTransforms
    MLIRArithToLLVM MLIRControlFlowToLLVM MLIRFuncToLLVM MLIRMathToLLVM
    MLIRNVVMDialect MLIRSCFToControlFlow MLIRSCFTransforms MLIRVectorToLLVM)
