qgemm_add_library(QGemmSupport
  SOURCES Files.cpp HostMemory.cpp Json.cpp Safetensors.cpp Scalars.cpp Signals.cpp
  LINK LLVMSupport QGemmFormats)
