qgemm_add_unit_test(BundleTests SOURCES BundleTest.cpp LINK QGemmBundle)
set_source_files_properties(BundleTest.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_INPUTS="${PROJECT_SOURCE_DIR}/test/CAPI/Inputs")
