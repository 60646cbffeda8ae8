qgemm_add_library(QGemmRuntime
  SOURCES Driver.cpp Gpu.cpp GpuGraph.cpp GpuKernel.cpp GpuLayer.cpp GpuLibrary.cpp
    Launch.cpp LaunchChain.cpp LaunchSequence.cpp
  LINK QGemmFormats ${CMAKE_DL_LIBS})
