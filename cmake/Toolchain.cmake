# Initial settings (cmake -C) for the toolchain that scripts/setup.sh provides.

file(REAL_PATH ${CMAKE_CURRENT_LIST_DIR}/../.toolchain/llvm llvm)
set(CMAKE_PREFIX_PATH ${llvm} CACHE PATH "")
set(CMAKE_C_COMPILER ${llvm}/bin/clang CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER ${llvm}/bin/clang++ CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER_LAUNCHER ccache CACHE STRING "")
foreach(kind IN ITEMS EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS "-fuse-ld=lld -Wl,--icf=all" CACHE STRING "")
endforeach()
