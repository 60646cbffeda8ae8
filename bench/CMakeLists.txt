if(NOT TARGET QGemmTools)
  return()
endif()

qgemm_add_library(QGemmBench
  SOURCES Benchmark.cpp BenchTool.cpp Csv.cpp Cublas.cpp CublasLt.cpp
    CudaLibrary.cpp EndingStudy.cpp QuantizerStudy.cpp
    Sequence.cpp Speedups.cpp Suite.cpp
  LINK QGemmTools)
target_include_directories(QGemmBench INTERFACE .)
set_source_files_properties(Benchmark.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")

add_executable(qgemm-compile-time CompileTime.cpp)
target_link_libraries(qgemm-compile-time PRIVATE QGemmBench)

add_executable(qgemm-repack-time RepackTime.cpp)
target_link_libraries(qgemm-repack-time PRIVATE QGemmLayout QGemmReference)
