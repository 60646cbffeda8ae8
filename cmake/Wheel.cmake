# The toolchain of a build by pip, whose CXX names whatever compiled Python: that
# of scripts/setup.sh if this is a clone where it ran, or else apt's.

find_program(QGEMM_CCACHE ccache)
if(QGEMM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${QGEMM_CCACHE})
endif()

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
set(llvm /usr/lib/llvm-22)
if(EXISTS ${root}/.toolchain/llvm)
  file(REAL_PATH ${root}/.toolchain/llvm llvm)
endif()

if(NOT MLIR_DIR AND NOT MLIR_ROOT AND NOT DEFINED ENV{MLIR_DIR} AND NOT DEFINED ENV{MLIR_ROOT})
  foreach(file IN ITEMS bin/clang++ bin/ld.lld bin/mlir-tblgen lib/cmake/llvm lib/cmake/mlir
      include/zlib.h include/zstd.h)
    if(NOT EXISTS ${llvm}/${file} AND NOT (file MATCHES "^include/" AND EXISTS /usr/${file}))
      # pip must not change the system. The leading space keeps CMake from wrapping the line.
      message(FATAL_ERROR " qgemm builds with Clang and MLIR 22: run "
        "`sudo apt-get update && sudo apt-get install "
        "clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools libzstd-dev zlib1g-dev`, "
        "or, where apt lacks them, `scripts/setup.sh && pip install .` in a clone")
    endif()
  endforeach()
  list(APPEND CMAKE_PREFIX_PATH ${llvm})
endif()

if(EXISTS ${llvm}/bin/clang++ AND NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER ${llvm}/bin/clang)
  set(CMAKE_CXX_COMPILER ${llvm}/bin/clang++)
  if(EXISTS ${llvm}/bin/ld.lld)
    set(CMAKE_SHARED_LINKER_FLAGS_INIT "-fuse-ld=lld -Wl,--icf=all")
  endif()
  if(EXISTS ${llvm}/conda-meta)
    # Its C++ library is newer than the system's, which PyTorch has loaded by then.
    string(APPEND CMAKE_SHARED_LINKER_FLAGS_INIT " -static-libstdc++")
  endif()
endif()
