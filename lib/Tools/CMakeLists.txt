if(NOT TARGET QGemmTarget)
  return()
endif()

qgemm_add_library(QGemmTools
  SOURCES CompileTool.cpp ExpertFlags.cpp ProblemFlags.cpp QuantizerFlags.cpp
    Report.cpp RunTool.cpp Tool.cpp TuningFlags.cpp TuningRun.cpp
    VariantFlags.cpp
  LINK QGemmSimulator QGemmTuner)
set_source_files_properties(Tool.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")
