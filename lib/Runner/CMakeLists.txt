qgemm_add_library(QGemmRunner
  SOURCES Assembler.cpp CaseFile.cpp CaseReader.cpp DeviceOperands.cpp
    EightBitCases.cpp GpuDevice.cpp KernelQueue.cpp LayerOperands.cpp
    OutputFile.cpp ProgramRun.cpp
    QServeCases.cpp QuantizerCases.cpp Stopwatch.cpp WeightOnlyCases.cpp
    Workload.cpp
  LINK QGemmCheckpoint QGemmLayout QGemmReference QGemmRuntime
    $<TARGET_NAME_IF_EXISTS:QGemmTarget>)
