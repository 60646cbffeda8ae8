qgemm_add_dialect(QGemm
  SOURCES QGemm.cpp QGemmOps.cpp
  LINK QGemmFormats MLIRIR MLIRSideEffectInterfaces MLIRInferTypeOpInterface)
