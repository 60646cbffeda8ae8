cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(cmake/Wheel.cmake)
endif()
project(qgemm VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
# Otherwise CMake pads the path with empty entries, which name the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

option(QGEMM_BUILD_TESTS "Build the tests, which need GoogleTest and lit" ON)
set(QGEMM_GOLDEN_DIR "" CACHE PATH
  "A folder whose ops/ holds case files with other libraries' results, to test against")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(StaticMLIR)
include(QGemmTargets)

add_subdirectory(dialects)
add_subdirectory(lib)
qgemm_add_subdirectories(bench)
add_subdirectory(tools)
add_subdirectory(python)

if(QGEMM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()

include(Reference)
include(Package)
include(Notices)
