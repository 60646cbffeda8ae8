# Compiler flags, and the functions that declare this project's libraries.

if(NOT CMAKE_BUILD_TYPE)
  # Assertions stay on: they guard the compiler, not the generated kernels.
  add_compile_options(-O2)
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter -fno-exceptions
  -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

include_directories(include dialects)
# Generated code is not ours to warn about.
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/dialects
  ${PROJECT_BINARY_DIR}/include ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Lets ccache reuse objects that were built with the precompiled header.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

# Every TableGen output, so that no source is compiled before its headers exist.
add_custom_target(QGemmGenerated)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(QGemmPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(QGemmPrecompiled PRIVATE
  <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/Pass/Pass.h>)

# qgemm_add_library(NAME [MLIR] SOURCES ... [LINK ...])
#
# MLIR marks a library whose sources include MLIR's headers.
function(qgemm_add_library name)
  cmake_parse_arguments(ARG "MLIR" "" "SOURCES;LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  if(ARG_MLIR)
    target_precompile_headers(${name} REUSE_FROM QGemmPrecompiled)
    add_dependencies(${name} QGemmGenerated)
  endif()
endfunction()

# qgemm_add_dialect(NAME SOURCES ... [LINK ...])
#
# Builds the dialect whose ODS is rooted at ${NAME}Ops.td.
function(qgemm_add_dialect name)
  string(TOLOWER ${name} dialect)
  set(LLVM_TARGET_DEFINITIONS ${name}Ops.td)
  foreach(kind IN ITEMS "decls;h" "defs;cpp")
    list(GET kind 0 what)
    list(GET kind 1 extension)
    mlir_tablegen(Dialect.${extension}.inc -gen-dialect-${what} -dialect=${dialect})
    mlir_tablegen(Enums.${extension}.inc -gen-enum-${what})
    mlir_tablegen(Attrs.${extension}.inc -gen-attrdef-${what} -attrdefs-dialect=${dialect})
    mlir_tablegen(Types.${extension}.inc -gen-typedef-${what} -typedefs-dialect=${dialect})
    mlir_tablegen(Ops.${extension}.inc -gen-op-${what})
  endforeach()
  add_public_tablegen_target(${name}IncGen)
  add_dependencies(QGemmGenerated ${name}IncGen)
  qgemm_add_library(${name}Dialect MLIR ${ARGN})
endfunction()

# qgemm_add_subdirectories(PATTERN)
#
# Adds each folder that matches and has a CMakeLists.txt.
function(qgemm_add_subdirectories pattern)
  file(GLOB lists CONFIGURE_DEPENDS ${pattern}/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
