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

# qgemm_add_fuzzer(NAME LIBRARY SOURCES_UNDER_LIB...)
#
# Those sources are compiled again, with the sanitizers.
function(qgemm_add_fuzzer name library)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/lib/)
  add_executable(${name} ${name}.cpp ${ARGN})
  target_compile_options(${name} PRIVATE ${sanitizers} -O1 -gline-tables-only)
  target_link_options(${name} PRIVATE ${sanitizers})
  target_link_libraries(${name} PRIVATE ${library})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
endfunction()

qgemm_add_fuzzer(BundleFuzzer QGemmBundle Bundle/Bundle.cpp Bundle/Record.cpp
  Bundle/Validate.cpp Bundle/Version1.cpp Formats/GemmSpec.cpp Formats/Signature.cpp
  Runtime/Launch.cpp Runtime/LaunchSequence.cpp)
add_test(NAME BundleFuzzer COMMAND BundleFuzzer -seed=1 -runs=5000
  -seed_inputs=${PROJECT_SOURCE_DIR}/test/CAPI/Inputs/version-1.qgemm)

qgemm_add_fuzzer(SafetensorsFuzzer QGemmSupport Support/Safetensors.cpp)
file(GLOB seeds CONFIGURE_DEPENDS Inputs/*)
list(JOIN seeds "," seeds)
add_test(NAME SafetensorsFuzzer COMMAND SafetensorsFuzzer -seed=1 -runs=50000
  -seed_inputs=${seeds} -dict=${CMAKE_CURRENT_SOURCE_DIR}/safetensors.dict)
