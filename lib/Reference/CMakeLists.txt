qgemm_add_library(QGemmReference
  SOURCES Check.cpp Operands.cpp Quantizer.cpp RandomOperands.cpp Reference.cpp
    Scalars.cpp
  LINK QGemmFormats QGemmSupport)
