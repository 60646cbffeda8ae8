qgemm_add_unit_test(HarnessTests
  SOURCES AssemblerTest.cpp CaseFileTest.cpp
  LINK QGemmCaseFiles QGemmHarness QGemmTestSupport)

if(TARGET QGemmBench)
  target_sources(HarnessTests PRIVATE SuiteTest.cpp SweepTest.cpp)
  target_link_libraries(HarnessTests PRIVATE QGemmBench)
endif()
