add_subdirectory(${PROJECT_SOURCE_DIR}/include/qgemm/Conversion
  ${PROJECT_BINARY_DIR}/include/qgemm/Conversion)

qgemm_add_library(QGemmConversion MLIR
  SOURCES ThreadToNvvm/InlinePtx.cpp ThreadToNvvm/Intrinsics.cpp
    ThreadToNvvm/ThreadToNvvm.cpp TileToThread/CpAsync.cpp TileToThread/Decode.cpp
    TileToThread/DecodeBytes.cpp TileToThread/DecodeFolded.cpp
    TileToThread/Elementwise.cpp
    TileToThread/Emitter.cpp TileToThread/Encode.cpp TileToThread/Experts.cpp
    TileToThread/Frame.cpp TileToThread/Functions.cpp TileToThread/Inputs.cpp
    TileToThread/Loads.cpp TileToThread/Math.cpp TileToThread/Numbers.cpp
    TileToThread/Orders.cpp TileToThread/Products.cpp TileToThread/Rings.cpp
    TileToThread/Runs.cpp TileToThread/SplitKExchange.cpp TileToThread/Stores.cpp
    TileToThread/Tables.cpp
    TileToThread/TileToThread.cpp TileToThread/WarpDecoder.cpp
  LINK QGemmTransforms MLIRArithToLLVM MLIRControlFlowToLLVM MLIRFuncToLLVM
    MLIRMathToLLVM MLIRNVVMDialect MLIRSCFToControlFlow MLIRSCFTransforms
    MLIRVectorToLLVM)
