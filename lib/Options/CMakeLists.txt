qgemm_add_library(QGemmOptions
  SOURCES Option.cpp ProblemOptions.cpp QuantizerOptions.cpp VariantOptions.cpp
  LINK QGemmFrontend QGemmSupport)
