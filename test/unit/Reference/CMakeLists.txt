qgemm_add_unit_test(ReferenceTests
  SOURCES CheckTest.cpp ReferenceTest.cpp ScalarsTest.cpp
  LINK QGemmReference QGemmTestSupport)
