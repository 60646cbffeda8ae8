qgemm_add_library(QGemmJit
  SOURCES KernelCache.cpp Knobs.cpp LayerCompiler.cpp Toolchain.cpp TuningFile.cpp
    Winners.cpp
  LINK QGemmBundle QGemmCompiler)
# The cache is keyed by it.
target_link_options(QGemmJit INTERFACE LINKER:--build-id=sha1)
