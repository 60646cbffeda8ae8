qgemm_add_library(QGemmTuner
  SOURCES Candidates.cpp CardTimer.cpp Journal.cpp Tuner.cpp
  LINK QGemmHarness QGemmJit)
set_source_files_properties(Journal.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")
