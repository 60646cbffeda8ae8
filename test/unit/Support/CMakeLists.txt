add_library(QGemmTestSupport INTERFACE)
target_include_directories(QGemmTestSupport INTERFACE .)

qgemm_add_unit_test(SupportTests
  SOURCES FilesTest.cpp SafetensorsTest.cpp
  LINK QGemmSupport)
