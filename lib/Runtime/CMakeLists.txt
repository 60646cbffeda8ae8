qgemm_add_library(QGemmRuntime
  SOURCES Architecture.cpp Driver.cpp Gpu.cpp GpuGraph.cpp GpuKernel.cpp
    GpuLayer.cpp GpuLibrary.cpp Launch.cpp
  LINK QGemmFormats ${CMAKE_DL_LIBS})
