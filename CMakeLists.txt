cmake_minimum_required(VERSION 3.22)
project(opscope VERSION 0.1.0 LANGUAGES C CXX)

option(OPSCOPE_PYTHON "Build the Python bindings" OFF)
option(OPSCOPE_TESTS "Build the C++ tests and benchmarks" OFF)
option(OPSCOPE_WERROR "Treat warnings as errors" OFF)
option(OPSCOPE_COVERAGE "Instrument for gcov" OFF)
set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_library(opscope SHARED)
target_link_libraries(opscope PUBLIC opscope_options PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(opscope PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                                    LINKER:-Bsymbolic-functions)
install(TARGETS opscope LIBRARY DESTINATION lib)
install(DIRECTORY include/opscope DESTINATION include)
install(DIRECTORY src/torch/ DESTINATION share/opscope/torch FILES_MATCHING PATTERN *.h PATTERN *.cpp
        PATTERN libtorch EXCLUDE)
include(cmake/package.cmake)

add_subdirectory(src/base)
add_subdirectory(src/vitals)
add_subdirectory(src/digest)
add_subdirectory(src/device)
add_subdirectory(src/trace)
add_subdirectory(src/import)
add_subdirectory(src/record)
add_subdirectory(src/analysis)
add_subdirectory(src/plan)
add_subdirectory(src/report)
add_subdirectory(src/api)
add_subdirectory(src/cli)

if(OPSCOPE_PYTHON)
  add_subdirectory(src/python)
endif()

if(OPSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks)
endif()
