qgemm_add_library(QGemmTools
  SOURCES BundleOutput.cpp CheckpointFlags.cpp CompileTool.cpp ExpertFlags.cpp
    Listing.cpp MoeFlags.cpp OptionFlags.cpp ProblemFlags.cpp Report.cpp
    RunTool.cpp Tool.cpp TuningFlags.cpp TuningRun.cpp
  LINK QGemmCaseFiles QGemmTuner)
set_source_files_properties(Tool.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")
