qgemm_add_library(QGemmFormats SOURCES ElementType.cpp Problem.cpp Schemes.cpp)
