if(NOT TARGET QGemmBench)
  return()
endif()

qgemm_add_unit_test(QGemmDeviceTests
  SOURCES
    DecoderTest.cpp
    Harness.cpp
    ScheduleTest.cpp
    ServingTest.cpp
    ShapeTest.cpp
    StrideTest.cpp
    UpstreamTest.cpp
    ValueTest.cpp
    WeightOnly.cpp
  LINK QGemmBench QGemmTestSupport)
install(TARGETS QGemmDeviceTests COMPONENT tests)
