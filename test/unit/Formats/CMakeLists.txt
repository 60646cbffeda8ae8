qgemm_add_unit_test(FormatsTests SOURCES ProblemTest.cpp LINK QGemmFrontend)
