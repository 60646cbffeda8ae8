qgemm_add_library(QGemmFrontend
  SOURCES MoeProblem.cpp Problem.cpp Schemes.cpp WriteMoe.cpp WriteSource.cpp
  LINK QGemmFormats)
