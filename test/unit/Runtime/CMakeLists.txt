# It has the real driver's name, so the runtime's dlopen finds it loaded.
add_library(FakeDriver SHARED FakeDriver.cpp)
target_include_directories(FakeDriver INTERFACE .)
set_target_properties(FakeDriver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

qgemm_add_unit_test(RuntimeTests
  SOURCES ArchitectureTest.cpp GpuLayerTest.cpp GpuTest.cpp LaunchChainTest.cpp
    LaunchTest.cpp
  LINK FakeDriver QGemmFrontend QGemmRuntime)
