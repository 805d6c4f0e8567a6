# What find_package(opscope) finds. All paths are relative, so it works wherever pip puts the package.
include(CMakePackageConfigHelpers)

write_basic_package_version_file(${PROJECT_BINARY_DIR}/opscope-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/opscope-config.cmake ${PROJECT_BINARY_DIR}/opscope-config-version.cmake
        DESTINATION lib/cmake/opscope)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/src/torch/libtorch DESTINATION share/opscope)
