# The C API, with LLVM. It exports nothing else, so it can share a process with
# another LLVM.
add_library(qgemm SHARED
  $<TARGET_OBJECTS:QGemmRuntimeAPI> $<TARGET_OBJECTS:QGemmCompilerAPI>)
target_link_libraries(qgemm PRIVATE QGemmCompilerAPI)

# What the tools share, the reference and the tuner among it.
add_library(qgemm-tools SHARED $<TARGET_OBJECTS:QGemmTools>)

# The part of that API which needs no compiler.
add_library(qgemm-runtime SHARED $<TARGET_OBJECTS:QGemmRuntimeAPI>)
target_link_libraries(qgemm-runtime PRIVATE QGemmRuntimeAPI)

# Keeps the libraries that have LLVM within manylinux_2_34.
add_library(QGemmOlderSystems OBJECT OlderSystems.cpp)
target_link_options(QGemmOlderSystems INTERFACE LINKER:--wrap=arc4random
  LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
target_link_libraries(qgemm PRIVATE QGemmOlderSystems)
target_link_libraries(qgemm-tools PRIVATE QGemmOlderSystems)

# qgemm_add_tool(NAME ENTRY_POINT LIBRARY_THAT_DEFINES_IT)
function(qgemm_add_tool name entry_point library)
  if(NOT TARGET ${library})
    return()
  endif()
  target_link_libraries(qgemm-tools PRIVATE ${library})
  target_link_options(qgemm-tools PRIVATE LINKER:--undefined=${entry_point})
  set(exports "${exports} ${entry_point};" PARENT_SCOPE)

  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE qgemm-tools)
  install(TARGETS ${name} COMPONENT tools)
endfunction()

qgemm_add_tool(qgemm-opt qgemmOptMain QGemmOptTool)
qgemm_add_tool(qgemm-compile qgemmCompileMain QGemmTools)
qgemm_add_tool(qgemm-run qgemmRunMain QGemmTools)
qgemm_add_tool(qgemm-bench qgemmBenchMain QGemmBench)

# qgemm_export(LIBRARY SYMBOLS)
function(qgemm_export library symbols)
  set(version_script ${CMAKE_CURRENT_BINARY_DIR}/${library}.map)
  file(CONFIGURE OUTPUT ${version_script}
    CONTENT "{ global: @symbols@ local: *; };\n")
  set_target_properties(${library} PROPERTIES LINK_DEPENDS ${version_script})
  target_link_options(${library} PRIVATE
    LINKER:--version-script=${version_script} LINKER:--no-undefined)
  target_include_directories(${library} INTERFACE $<INSTALL_INTERFACE:include>)
endfunction()

qgemm_export(qgemm "qgemm_*;")
qgemm_export(qgemm-runtime "qgemm_*;")
qgemm_export(qgemm-tools "${exports}")

# Raised when a program built with an earlier qgemm.h would no longer run.
set_target_properties(qgemm qgemm-runtime PROPERTIES SOVERSION 0)
# Only the tools of its own release may load it.
set_target_properties(qgemm-tools PROPERTIES SOVERSION ${PROJECT_VERSION})

set_target_properties(qgemm-runtime PROPERTIES EXPORT_NAME runtime)
install(TARGETS qgemm qgemm-runtime EXPORT qgemm RUNTIME_DEPENDENCY_SET libraries
  LIBRARY DESTINATION lib COMPONENT tools)
install(TARGETS qgemm-tools LIBRARY DESTINATION lib COMPONENT tools)
