# The reference in docs/reference/, generated from ODS. The `docs` target
# rewrites it, and a test for each page fails when that is due.

file(GLOB dialect_definitions CONFIGURE_DEPENDS dialects/*/*Ops.td)
file(GLOB pass_definitions CONFIGURE_DEPENDS include/qgemm/*/Passes.td)
list(GET MLIR_INCLUDE_DIRS 0 mlir_include_dir)

add_custom_target(docs)
foreach(definition IN LISTS dialect_definitions pass_definitions)
  cmake_path(GET definition PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  string(TOLOWER ${name} name)
  set(command ${CMAKE_COMMAND} -DNAME=${name} -DDEFINITION=${definition}
    -DTABLEGEN=$<TARGET_FILE:mlir-tblgen> -DMLIR_INCLUDE_DIR=${mlir_include_dir})
  set(script -P ${CMAKE_CURRENT_LIST_DIR}/ReferencePage.cmake)
  add_custom_command(TARGET docs POST_BUILD COMMAND ${command} ${script} VERBATIM)
  add_test(NAME docs/reference/${name}.md COMMAND ${command} -DCHECK=ON ${script})
endforeach()
