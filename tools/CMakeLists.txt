# One shared library holds LLVM and all of our code. It exports only the tools'
# entry points, so it can share a process with another copy of LLVM.

file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_library(qgemm SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp)

# qgemm_add_tool(NAME ENTRY_POINT LIBRARY_THAT_DEFINES_IT)
function(qgemm_add_tool name entry_point library)
  if(NOT TARGET ${library})
    return()
  endif()
  target_link_libraries(qgemm PRIVATE ${library})
  target_link_options(qgemm PRIVATE LINKER:--undefined=${entry_point})
  set(exports "${exports} ${entry_point};" PARENT_SCOPE)

  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE qgemm)
  install(TARGETS ${name} COMPONENT tools)
endfunction()

qgemm_add_tool(qgemm-opt qgemmOptMain QGemmOptTool)
qgemm_add_tool(qgemm-compile qgemmCompileMain QGemmTools)
qgemm_add_tool(qgemm-run qgemmRunMain QGemmTools)
qgemm_add_tool(qgemm-bench qgemmBenchMain QGemmBench)

set(version_script ${CMAKE_CURRENT_BINARY_DIR}/Exports.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "{ global:@exports@ local: *; };\n")
set_target_properties(qgemm PROPERTIES LINK_DEPENDS ${version_script})
target_link_options(qgemm PRIVATE
  LINKER:--version-script=${version_script} LINKER:--no-undefined)
install(TARGETS qgemm RUNTIME_DEPENDENCY_SET libraries
  LIBRARY DESTINATION lib COMPONENT tools)
