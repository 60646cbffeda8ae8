qgemm_add_library(QGemmFrontend
  SOURCES Problem.cpp Schemes.cpp WriteSource.cpp
  LINK QGemmFormats)
