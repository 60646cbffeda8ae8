# In a prefix the package lies in lib/python/, and shares the tools' library.
install(DIRECTORY qgemm qgemm_engines DESTINATION lib/python COMPONENT tools
  PATTERN __pycache__ EXCLUDE)

if(NOT SKBUILD)
  return()
endif()

# A wheel gets its Python from pyproject.toml. It cannot hold links, so each library
# has only its soname. qgemm_tools/ is laid out as a prefix.
install(TARGETS qgemm LIBRARY DESTINATION qgemm COMPONENT wheel NAMELINK_SKIP)
install(TARGETS qgemm-tools qgemm-bench qgemm-compile qgemm-opt qgemm-run
  RUNTIME DESTINATION qgemm_tools/bin COMPONENT wheel
  LIBRARY DESTINATION qgemm_tools/lib COMPONENT wheel NAMELINK_SKIP)
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/qgemm-suite
  DESTINATION qgemm_tools/bin COMPONENT wheel)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/bench/qgemm_suite
  DESTINATION qgemm_tools/share/qgemm/python COMPONENT wheel PATTERN __pycache__ EXCLUDE)
