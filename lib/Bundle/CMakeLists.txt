qgemm_add_library(QGemmBundle
  SOURCES Bundle.cpp Record.cpp Validate.cpp Version1.cpp
  LINK QGemmFrontend QGemmLayout QGemmRuntime)
