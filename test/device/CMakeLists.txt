if(NOT TARGET QGemmBench)
  return()
endif()

qgemm_add_unit_test(QGemmDeviceTests
  SOURCES
    Harness.cpp
    ScheduleTest.cpp
    ServingTest.cpp
    ShapeTest.cpp
    StrideTest.cpp
    ValueTest.cpp
  LINK QGemmBench QGemmTestSupport)
install(TARGETS QGemmDeviceTests COMPONENT tests)
