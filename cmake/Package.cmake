# The `dist` target: a relocatable package of the tools and the device tests.

install(DIRECTORY docs examples DESTINATION share/qgemm COMPONENT tools OPTIONAL)
install(FILES README.md DESTINATION share/qgemm COMPONENT tools OPTIONAL)

# The C API, for find_package(qgemm).
include(CMakePackageConfigHelpers)
write_basic_package_version_file(qgemmConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES include/qgemm/qgemm.h DESTINATION include/qgemm COMPONENT tools)
install(EXPORT qgemm NAMESPACE qgemm:: FILE qgemmConfig.cmake
  DESTINATION lib/cmake/qgemm COMPONENT tools)
install(FILES ${PROJECT_BINARY_DIR}/qgemmConfigVersion.cmake
  DESTINATION lib/cmake/qgemm COMPONENT tools)

# Libraries that are not the system's, such as conda-forge's C++ runtime, go too.
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib COMPONENT tools
  PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread)\\.so)"
  POST_EXCLUDE_REGEXES "^(/usr)?/lib")

set(package qgemm-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(dist ${PROJECT_SOURCE_DIR}/dist)
add_custom_target(dist
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${dist}
  COMMAND ${CMAKE_COMMAND} --install . --strip --prefix ${dist}/${package}
  COMMAND ${CMAKE_COMMAND} -E chdir ${dist}
    ${CMAKE_COMMAND} -E tar cJf ${package}.tar.xz ${package}
  COMMAND ${CMAKE_COMMAND} -E echo "Wrote ${dist}/${package}.tar.xz"
  USES_TERMINAL VERBATIM)
