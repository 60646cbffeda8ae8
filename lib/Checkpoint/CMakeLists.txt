qgemm_add_library(QGemmCheckpoint
  SOURCES Awq.cpp Checkpoint.cpp CheckpointOptions.cpp CompressedTensors.cpp
    Config.cpp Finite.cpp Fp4.cpp Fp8.cpp Gptq.cpp Hqq.cpp Keys.cpp LayerReader.cpp
    Overrides.cpp Patterns.cpp Settings.cpp Shard.cpp TensorFiles.cpp
    Unquantized.cpp
  LINK QGemmLayout QGemmOptions)
# std::regex has no other way to refuse a pattern.
set_source_files_properties(Patterns.cpp PROPERTIES COMPILE_OPTIONS -fexceptions)
