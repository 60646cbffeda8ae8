qgemm_add_library(QGemmRunner
  SOURCES Assembler.cpp CaseFile.cpp CaseReader.cpp DeviceOperands.cpp
    Fp8Cases.cpp GpuDevice.cpp Stopwatch.cpp WeightOnlyCases.cpp
  LINK QGemmLayout QGemmReference QGemmRuntime
    $<TARGET_NAME_IF_EXISTS:QGemmTarget>)
