if(NOT TARGET QGemmBench)
  return()
endif()

qgemm_add_unit_test(QGemmDeviceTests
  SOURCES
    ApiLayer.cpp
    ApiMoeTest.cpp
    ApiTest.cpp
    ArchitectureTest.cpp
    BatchTest.cpp
    CheckpointTest.cpp
    DecoderTest.cpp
    EpilogueTest.cpp
    ExpertTest.cpp
    Flavors.cpp
    FoldTest.cpp
    FusionTest.cpp
    Harness.cpp
    IntegerTest.cpp
    QuantizerTest.cpp
    RandomEpilogue.cpp
    ReleasedTest.cpp
    RoutingTest.cpp
    ScheduleTest.cpp
    ServingTest.cpp
    ShapeTest.cpp
    SharingTest.cpp
    StrideTest.cpp
    UpstreamTest.cpp
    ValueTest.cpp
  LINK QGemmApiTestSupport QGemmBench QGemmTestSupport)
set_source_files_properties(ReleasedTest.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_RELEASED="${PROJECT_SOURCE_DIR}/test/Inputs/34b680c")
install(TARGETS QGemmDeviceTests COMPONENT tests)

# These tests run again for each older architecture.
foreach(arch IN ITEMS sm_80 sm_89)
  gtest_discover_tests(QGemmDeviceTests
    TEST_PREFIX ${arch}/
    TEST_FILTER Golden.*:Encoders.*:Folding.*:Routing.*:Checkpoint*Golden*:Values/Decoder.*:*/RandomEpilogues.*/0
    DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60
    NO_PRETTY_VALUES
    PROPERTIES
      TIMEOUT 600
      ENVIRONMENT QGEMM_GOLDEN_DIR=${QGEMM_GOLDEN_DIR}
      ENVIRONMENT_MODIFICATION QGEMM_ARCH=set:${arch})
endforeach()
