qgemm_add_library(QGemmServing
  SOURCES KernelCache.cpp LayerCompiler.cpp Toolchain.cpp
  LINK QGemmBundle QGemmRunner)
# The cache is keyed by it.
target_link_options(QGemmServing INTERFACE LINKER:--build-id=sha1)
