qgemm_add_library(QGemmOptions
  SOURCES MoeOptions.cpp Option.cpp ProblemOptions.cpp QuantizerOptions.cpp
    VariantOptions.cpp
  LINK QGemmFrontend QGemmSupport)
