include(QGemmTests)

find_program(QGEMM_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${QGEMM_LIT} --succinct --verbose --no-progress-bar
  ${CMAKE_CURRENT_BINARY_DIR})

qgemm_add_subdirectories(unit/*)
qgemm_add_subdirectories(device)
