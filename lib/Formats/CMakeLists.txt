qgemm_add_library(QGemmFormats
  SOURCES Computation.cpp GemmSpec.cpp Operand.cpp Quantization.cpp Signature.cpp
  LINK QGemmBase)
