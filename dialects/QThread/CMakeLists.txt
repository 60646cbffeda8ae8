qgemm_add_dialect(QThread
  SOURCES QThread.cpp
  LINK MLIRIR MLIRSideEffectInterfaces MLIRInferTypeOpInterface)
