qgemm_add_unit_test(ScheduleTests MLIR
  SOURCES SearchTest.cpp TilingTest.cpp
  LINK QGemmCompiler QGemmFrontend QGemmTestSupport)
