qgemm_add_dialect(QGemm
  SOURCES QGemm.cpp QGemmElementwise.cpp QGemmOps.cpp QGemmRouting.cpp Types.cpp
  LINK QGemmFormats MLIRArithDialect MLIRIR MLIRInferTypeOpInterface
    MLIRMathDialect MLIRSideEffectInterfaces)
