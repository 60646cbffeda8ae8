# Finds MLIR 22 and makes its targets link LLVM's static archives.

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

llvm_map_components_to_libnames(QGEMM_LLVM_LIBRARIES
  Core Passes Support NVPTXCodeGen NVPTXDesc NVPTXInfo FrontendOpenMP IRReader
  BitWriter)

# Distributions make MLIR's archives depend on libLLVM.so, which is 150 MB and
# would put a second copy of LLVM in the process.
foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(dependencies ${library} INTERFACE_LINK_LIBRARIES)
  if("LLVM" IN_LIST dependencies)
    list(REMOVE_ITEM dependencies LLVM)
    set_target_properties(${library} PROPERTIES
      INTERFACE_LINK_LIBRARIES "${dependencies};${QGEMM_LLVM_LIBRARIES}")
  endif()
endforeach()
