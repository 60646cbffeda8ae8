if(NOT TARGET QGemmTools)
  return()
endif()

# Only this part reads the cost model, and so MLIR's headers.
qgemm_add_library(QGemmBenchModel MLIR SOURCES VariedSample.cpp LINK QGemmCompiler)

qgemm_add_library(QGemmBench
  SOURCES BenchTool.cpp Csv.cpp Cublas.cpp CudaLibrary.cpp EndingStudy.cpp
    LayerKernels.cpp OperandFiles.cpp QuantizerStudy.cpp Sequence.cpp Suite.cpp
    Sweep.cpp Worker.cpp
  LINK QGemmBenchModel QGemmTools)
target_include_directories(QGemmBench INTERFACE .)
set_source_files_properties(Worker.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")

# The launcher finds its package in the same place, built or installed.
configure_file(qgemm-suite.py ${PROJECT_BINARY_DIR}/bin/qgemm-suite COPYONLY)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/qgemm/python)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/qgemm_suite
  ${PROJECT_BINARY_DIR}/share/qgemm/python/qgemm_suite SYMBOLIC)
install(PROGRAMS qgemm-suite.py TYPE BIN RENAME qgemm-suite COMPONENT tools)
install(DIRECTORY qgemm_suite DESTINATION share/qgemm/python COMPONENT tools
  PATTERN __pycache__ EXCLUDE)

add_executable(qgemm-compile-time CompileTime.cpp)
target_link_libraries(qgemm-compile-time PRIVATE QGemmBench)

add_executable(qgemm-estimate Estimate.cpp)
target_link_libraries(qgemm-estimate PRIVATE QGemmBench)

add_executable(qgemm-repack-time RepackTime.cpp)
target_link_libraries(qgemm-repack-time PRIVATE QGemmFrontend QGemmLayout QGemmReference)

add_executable(qgemm-launch-time LaunchTime.cpp)
target_link_libraries(qgemm-launch-time PRIVATE QGemmRuntimeAPI)
install(TARGETS qgemm-launch-time COMPONENT tests)
