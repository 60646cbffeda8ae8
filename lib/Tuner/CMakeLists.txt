if(NOT TARGET QGemmTarget)
  return()
endif()

qgemm_add_library(QGemmTuner
  SOURCES Candidates.cpp CardTimer.cpp Journal.cpp Knobs.cpp Tuner.cpp
    TuningFile.cpp
  LINK QGemmRunner)
set_source_files_properties(Journal.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")
