# Installs the notices of others' code that the package and the wheel carry. The
# texts are those of the packages that this build links.

# qgemm_find_notices(RESULT DEBIAN_PACKAGE CONDA_PACKAGE)
function(qgemm_find_notices result debian_package conda_package)
  set(files)
  set(copyright /usr/share/doc/${debian_package}/copyright)
  file(GLOB record ${LLVM_INSTALL_PREFIX}/conda-meta/${conda_package}-[0-9]*.json)
  if(record)
    file(READ ${record} record)
    string(JSON folder ERROR_VARIABLE error GET "${record}" extracted_package_dir)
    file(GLOB_RECURSE files ${folder}/info/licenses/*)
  elseif(EXISTS ${copyright})
    # Debian's notices only point to the text of a common licence.
    file(READ ${copyright} text)
    string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" files "${text}")
    list(REMOVE_DUPLICATES files)
    list(APPEND files ${copyright})
  endif()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# qgemm_install_notices(NAME DEBIAN_PACKAGE CONDA_PACKAGE)
function(qgemm_install_notices name)
  qgemm_find_notices(files ${ARGN})
  if(NOT files)
    message(WARNING "Found no licence of ${name}. Add it before you pass this build on.")
  endif()
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME filename)
    file(REAL_PATH ${file} file)
    install(FILES ${file} RENAME ${filename}
      DESTINATION share/qgemm/licenses/${name} COMPONENT tools)
    if(SKBUILD)
      install(FILES ${file} RENAME ${filename}
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${name} COMPONENT wheel)
    endif()
  endforeach()
endfunction()

qgemm_install_notices(llvm llvm-${LLVM_VERSION_MAJOR}-dev llvmdev)
qgemm_install_notices(mlir libmlir-${LLVM_VERSION_MAJOR}-dev mlir)
# LLVM links it, and auditwheel copies it into the wheel.
if(LLVM_ENABLE_ZSTD)
  qgemm_install_notices(zstd libzstd1 zstd)
endif()
