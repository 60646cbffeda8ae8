include(QGemmTests)

find_program(QGEMM_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(QGEMM_FILECHECK FileCheck REQUIRED
  HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_INSTALL_PREFIX}/libexec/llvm)
cmake_path(GET QGEMM_FILECHECK PARENT_PATH filecheck_dir)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
file(GLOB_RECURSE lit_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  *.mlir *.test)
list(FILTER lit_tests EXCLUDE REGEX "(^|/)Inputs/")
foreach(test IN LISTS lit_tests)
  add_test(NAME ${test} COMMAND ${QGEMM_LIT} --verbose --skip-test-time-recording
    ${CMAKE_CURRENT_BINARY_DIR}/${test})
  set_tests_properties(${test} PROPERTIES
    LABELS lit TIMEOUT 600 SKIP_REGULAR_EXPRESSION "UNSUPPORTED: qgemm ::")
endforeach()

find_program(QGEMM_PYTEST pytest HINTS ${PROJECT_SOURCE_DIR}/.toolchain/bin)
if(NOT QGEMM_PYTEST)
  message(WARNING "pytest is missing, so no Python will be tested")
elseif(TARGET QGemmBench)
  add_test(NAME python COMMAND ${QGEMM_PYTEST} --ignore test/python/package
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_test(NAME python-package COMMAND ${QGEMM_PYTEST} -rs test/python/package
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python python-package PROPERTIES LABELS python TIMEOUT 1800
    ENVIRONMENT "QGEMM_BENCH=$<TARGET_FILE:qgemm-bench>;QGEMM_LIBRARY=$<TARGET_FILE:qgemm>;QGEMM_GOLDEN_DIR=${QGEMM_GOLDEN_DIR}")
endif()

qgemm_add_subdirectories(unit/*)
qgemm_add_subdirectories(device)
qgemm_add_subdirectories(device/*)
qgemm_add_subdirectories(fuzz)
