qgemm_add_unit_test(ReferenceTests
  SOURCES CheckTest.cpp ElementCheckTest.cpp ExpertsTest.cpp ReferenceTest.cpp
    ScalarsTest.cpp
  LINK QGemmFrontend QGemmReference QGemmTestSupport)
