# Both libraries have this part, which uses no LLVM.
qgemm_add_library(QGemmRuntimeAPI
  SOURCES Boundary.cpp Bundles.cpp CardLayer.cpp Layer.cpp Memory.cpp
    Operands.cpp Weights.cpp
  LINK QGemmBundle)

qgemm_add_library(QGemmCompilerAPI
  SOURCES Checkpoint.cpp Prepare.cpp Problem.cpp SimulatedLayer.cpp
  LINK QGemmCheckpoint QGemmOptions QGemmRuntimeAPI QGemmJit
    QGemmSimulator)

# Only to catch what the standard library throws.
target_compile_options(QGemmRuntimeAPI PRIVATE -fexceptions)
target_compile_options(QGemmCompilerAPI PRIVATE -fexceptions)
set_source_files_properties(Boundary.cpp PROPERTIES
  COMPILE_DEFINITIONS QGEMM_VERSION="${PROJECT_VERSION}")
