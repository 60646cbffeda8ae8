qgemm_add_library(QGemmSimulator MLIR
  SOURCES
    Arithmetic.cpp
    BarrierOps.cpp
    Causality.cpp
    Cluster.cpp
    Encoding.cpp
    Fault.cpp
    GlobalMemory.cpp
    Kernel.cpp
    MBarrier.cpp
    MemoryOps.cpp
    MmaOps.cpp
    Progress.cpp
    ReuseRegisters.cpp
    Scratch.cpp
    SharedMemory.cpp
    Simulator.cpp
    Site.cpp
    SyncOps.cpp
    TensorCore.cpp
    TmaOps.cpp
    Translate.cpp
    Warp.cpp
  LINK
    QGemmCompiler QGemmRuntime QGemmSupport
    QThreadDialect MLIRArithDialect MLIRFuncDialect MLIRMathDialect
    MLIRSCFDialect MLIRUBDialect MLIRVectorDialect)
