qgemm_add_dialect(QGemm
  SOURCES QGemm.cpp QGemmOps.cpp Types.cpp
  LINK QGemmRuntime MLIRIR MLIRSideEffectInterfaces MLIRInferTypeOpInterface)
