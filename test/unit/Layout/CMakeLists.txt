qgemm_add_unit_test(LayoutTests
  SOURCES RepackTest.cpp UpstreamTest.cpp
  LINK QGemmFrontend QGemmLayout)
