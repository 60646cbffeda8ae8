qgemm_add_library(QGemmHarness
  SOURCES DeviceOperands.cpp GpuDevice.cpp OutputFile.cpp ProgramRun.cpp
    Stopwatch.cpp Workload.cpp
  LINK QGemmFrontend QGemmLayout QGemmReference QGemmSimulator)
