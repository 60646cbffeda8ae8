if(NOT TARGET QGemmBench)
  return()
endif()

qgemm_add_unit_test(QGemmDeviceTests
  SOURCES
    BatchTest.cpp
    CheckpointTest.cpp
    DecoderTest.cpp
    ExpertTest.cpp
    Flavors.cpp
    FusionTest.cpp
    Harness.cpp
    IntegerTest.cpp
    QuantizerTest.cpp
    ScheduleTest.cpp
    ServingTest.cpp
    ShapeTest.cpp
    StrideTest.cpp
    UpstreamTest.cpp
    ValueTest.cpp
  LINK QGemmBench QGemmTestSupport)
install(TARGETS QGemmDeviceTests COMPONENT tests)
