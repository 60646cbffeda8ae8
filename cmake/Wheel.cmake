# The toolchain of a build by pip, whose CXX names whatever compiled Python.

find_program(QGEMM_CLANG clang-22)
find_program(QGEMM_CLANGXX clang++-22)
if(QGEMM_CLANG AND QGEMM_CLANGXX AND NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER ${QGEMM_CLANG})
  set(CMAKE_CXX_COMPILER ${QGEMM_CLANGXX})
  find_program(QGEMM_LLD ld.lld-22)
  if(QGEMM_LLD)
    set(CMAKE_SHARED_LINKER_FLAGS_INIT "-fuse-ld=lld -Wl,--icf=all")
  endif()
endif()

find_program(QGEMM_CCACHE ccache)
if(QGEMM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${QGEMM_CCACHE})
endif()
