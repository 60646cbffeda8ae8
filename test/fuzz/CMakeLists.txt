include(CheckCXXSourceCompiles)

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
list(JOIN sanitizers " " CMAKE_REQUIRED_FLAGS)
check_cxx_source_compiles([[
  extern "C" int LLVMFuzzerTestOneInput(const char *, unsigned long) { return 0; }
  ]] QGEMM_HAS_LIBFUZZER)
if(NOT QGEMM_HAS_LIBFUZZER)
  message(STATUS "The compiler has no libFuzzer, so the fuzzer is not built")
  return()
endif()

# The reader is compiled again, with the sanitizers.
add_executable(SafetensorsFuzzer
  SafetensorsFuzzer.cpp ${PROJECT_SOURCE_DIR}/lib/Support/Safetensors.cpp)
target_compile_options(SafetensorsFuzzer PRIVATE ${sanitizers} -O1 -gline-tables-only)
target_link_options(SafetensorsFuzzer PRIVATE ${sanitizers})
target_link_libraries(SafetensorsFuzzer PRIVATE QGemmSupport)
set_target_properties(SafetensorsFuzzer PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)

file(GLOB seeds CONFIGURE_DEPENDS Inputs/*)
list(JOIN seeds "," seeds)
add_test(NAME SafetensorsFuzzer COMMAND SafetensorsFuzzer -seed=1 -runs=50000
  -seed_inputs=${seeds} -dict=${CMAKE_CURRENT_SOURCE_DIR}/safetensors.dict)
