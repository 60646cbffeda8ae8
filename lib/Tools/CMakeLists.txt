if(NOT TARGET QGemmTarget)
  return()
endif()

qgemm_add_library(QGemmTools
  SOURCES CheckpointFlags.cpp CompileTool.cpp ExpertFlags.cpp Listing.cpp
    OptionFlags.cpp ProblemFlags.cpp Report.cpp RunTool.cpp Tool.cpp
    TuningFlags.cpp TuningRun.cpp
  LINK QGemmOptions QGemmSimulator QGemmTuner)
set_source_files_properties(Tool.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")
