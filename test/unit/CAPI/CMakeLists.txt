add_library(QGemmApiTestSupport INTERFACE)
target_include_directories(QGemmApiTestSupport INTERFACE .)
target_link_libraries(QGemmApiTestSupport INTERFACE QGemmCompilerAPI)

qgemm_add_unit_test(ApiTests
  SOURCES CardTest.cpp CheckpointTest.cpp MoeTest.cpp ProblemTest.cpp
    WeightTest.cpp
  LINK FakeDriver QGemmApiTestSupport QGemmJitTestSupport)
