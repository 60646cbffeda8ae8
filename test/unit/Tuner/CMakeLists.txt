if(NOT TARGET QGemmTuner)
  return()
endif()

qgemm_add_unit_test(TunerTests
  SOURCES TunerTest.cpp TuningFileTest.cpp
  LINK QGemmTuner QGemmTestSupport)
