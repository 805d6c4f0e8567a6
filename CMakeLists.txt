cmake_minimum_required(VERSION 3.22)
project(opscope VERSION 0.1.0 LANGUAGES C CXX)

option(OPSCOPE_PYTHON "Build the Python bindings" OFF)
option(OPSCOPE_TESTS "Build the C++ tests and benchmarks" OFF)
option(OPSCOPE_WERROR "Treat warnings as errors" OFF)
option(OPSCOPE_COVERAGE "Instrument for gcov" OFF)
set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src/digest)

if(OPSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks)
endif()
