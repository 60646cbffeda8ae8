if(NOT TARGET QGemmBench)
  return()
endif()

qgemm_add_unit_test(QGemmDeviceTests
  SOURCES
    DecoderTest.cpp
    Flavors.cpp
    Harness.cpp
    IntegerTest.cpp
    ScheduleTest.cpp
    ServingTest.cpp
    ShapeTest.cpp
    StrideTest.cpp
    UpstreamTest.cpp
    ValueTest.cpp
  LINK QGemmBench QGemmTestSupport)
install(TARGETS QGemmDeviceTests COMPONENT tests)
