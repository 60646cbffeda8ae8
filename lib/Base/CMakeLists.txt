qgemm_add_library(QGemmBase
  SOURCES Architecture.cpp ElementType.cpp)
