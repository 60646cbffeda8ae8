qgemm_add_unit_test(RunnerTests
  SOURCES AssemblerTest.cpp CaseFileTest.cpp
  LINK QGemmRunner QGemmTestSupport)

if(TARGET QGemmBench)
  target_sources(RunnerTests PRIVATE SuiteTest.cpp)
  target_link_libraries(RunnerTests PRIVATE QGemmBench)
endif()
