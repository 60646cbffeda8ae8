qgemm_add_library(QGemmRunner
  SOURCES Assembler.cpp CaseFile.cpp DeviceOperands.cpp GpuDevice.cpp Stopwatch.cpp
  LINK QGemmLayout QGemmReference QGemmRuntime
    $<TARGET_NAME_IF_EXISTS:QGemmTarget>)
