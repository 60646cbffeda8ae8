qgemm_add_library(QGemmCheckpoint
  SOURCES AutoRound.cpp Awq.cpp Bitsandbytes.cpp
    Checkpoint.cpp CheckpointOptions.cpp Combine.cpp
    CompressedTensors.cpp Config.cpp Fp4.cpp Fp8.cpp Gptq.cpp Hqq.cpp Keys.cpp
    LayerNames.cpp LayerReader.cpp Loading.cpp ModelOpt.cpp Overrides.cpp
    Patterns.cpp Settings.cpp Shard.cpp Targets.cpp TensorFiles.cpp Unquantized.cpp
    Words.cpp
  LINK QGemmLayout QGemmOptions)
# std::regex has no other way to refuse a pattern.
set_source_files_properties(Patterns.cpp PROPERTIES COMPILE_OPTIONS -fexceptions)
