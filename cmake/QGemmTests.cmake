# The function that declares a GoogleTest executable.

find_package(GTest REQUIRED CONFIG)
include(GoogleTest)

# GoogleTest's headers take most of the time that a test needs to compile.
add_executable(QGemmTestPrecompiled ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(QGemmTestPrecompiled PRIVATE GTest::gmock_main)
target_precompile_headers(QGemmTestPrecompiled PRIVATE
  <gmock/gmock.h>
  <llvm/Support/Error.h>
  <llvm/Support/FormatVariadic.h>)
set_target_properties(QGemmTestPrecompiled PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# qgemm_add_unit_test(NAME [MLIR] SOURCES ... [LINK ...])
#
# Builds test/bin/NAME and gives ctest each of its tests. They find the golden
# folder, or an empty string, in the environment variable QGEMM_GOLDEN_DIR.
# MLIR marks a test whose sources include MLIR's headers.
function(qgemm_add_unit_test name)
  cmake_parse_arguments(ARG "MLIR" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gmock_main)
  target_precompile_headers(${name} REUSE_FROM QGemmTestPrecompiled)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  if(FakeDriver IN_LIST ARG_LINK)
    set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH OFF)
  endif()
  if(ARG_MLIR)
    add_dependencies(${name} QGemmGenerated)
  endif()
  gtest_discover_tests(${name}
    DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60
    NO_PRETTY_VALUES
    PROPERTIES
      LABELS ${name}
      TIMEOUT 600
      ENVIRONMENT QGEMM_GOLDEN_DIR=${QGEMM_GOLDEN_DIR})
endfunction()
