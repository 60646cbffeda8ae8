qgemm_add_library(QGemmBundle
  SOURCES Bundle.cpp Record.cpp Validate.cpp
  LINK QGemmLayout QGemmRuntime)
