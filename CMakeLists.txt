cmake_minimum_required(VERSION 3.22)
project(opscope VERSION 0.1.0 LANGUAGES C CXX)

option(OPSCOPE_PYTHON "Build the Python bindings" OFF)
option(OPSCOPE_TESTS "Define the targets cpp_tests and cpp_benchmarks" OFF)
option(OPSCOPE_WERROR "Treat warnings as errors" OFF)
option(OPSCOPE_UNITY "Compile the files of each folder as one unit" ON)
option(OPSCOPE_COVERAGE "Instrument for gcov" OFF)
set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
include(cmake/folders.cmake)

add_library(opscope SHARED)
target_link_libraries(opscope PUBLIC opscope_options PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(opscope PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                                    LINKER:-Bsymbolic-functions)
install(TARGETS opscope LIBRARY DESTINATION lib)
install(DIRECTORY include/opscope DESTINATION include)
install(DIRECTORY src/torch/ DESTINATION share/opscope/torch FILES_MATCHING PATTERN *.h PATTERN *.cpp
        PATTERN libtorch EXCLUDE)
include(cmake/package.cmake)

add_subdirectory(src)
if(OPSCOPE_PYTHON)
  add_subdirectory(src/python)
endif()

if(OPSCOPE_TESTS)
  enable_testing()
  include(GoogleTest)
  add_subdirectory(tests/cpp EXCLUDE_FROM_ALL)
  add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
