add_library(QGemmJitTestSupport INTERFACE)
target_include_directories(QGemmJitTestSupport INTERFACE .)
target_link_libraries(QGemmJitTestSupport INTERFACE QGemmTestSupport)

qgemm_add_unit_test(JitTests
  SOURCES KernelCacheTest.cpp LayerCompilerTest.cpp
  LINK QGemmJit QGemmJitTestSupport)
