qgemm_add_library(QGemmSupport
  SOURCES Files.cpp HostMemory.cpp Safetensors.cpp
  LINK LLVMSupport)
