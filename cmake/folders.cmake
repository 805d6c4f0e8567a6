# How the code is cut into units and optimised, for a short wait after an edit.

# The build type's full optimisation takes twice as long, and only code that a benchmark times gains by it.
set(opscope_cold_options $<$<CONFIG:Release>:-O1>)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/headers.cpp CONTENT "")
add_library(opscope_cold_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
target_link_libraries(opscope_cold_headers PRIVATE opscope_options)
target_compile_options(opscope_cold_headers PRIVATE ${opscope_cold_options})
target_precompile_headers(opscope_cold_headers PRIVATE
  <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <deque> <filesystem> <fstream> <functional> <map> <memory>
  <mutex> <numeric> <optional> <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>
  <fmt/format.h>)

# Compiles a target's files as one unit, since most of a file's time goes to templates that they share.
# LEVEL is hot or cold. Hot code has no precompiled header: with one, GCC 12 forgets which warnings the standard library
# has turned off, and those come only with full optimisation.
function(opscope_compile target level)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPSCOPE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  if(level STREQUAL cold)
    # Programs too need -fPIC, to match the header.
    target_compile_options(${target} PRIVATE ${opscope_cold_options} -fPIC)
    target_precompile_headers(${target} REUSE_FROM opscope_cold_headers)
  endif()
endfunction()

# Adds all files of a folder to libopscope: opscope_folder(PATH [HOT] [USES LIBRARY...])
function(opscope_folder path)
  cmake_parse_arguments(FOLDER HOT "" USES ${ARGN})
  string(REPLACE / _ target opscope/${path})
  file(GLOB sources CONFIGURE_DEPENDS ${path}/*.cpp)
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PUBLIC opscope_options PRIVATE ${FOLDER_USES})
  target_link_libraries(opscope PRIVATE ${target})
  if(FOLDER_HOT)
    opscope_compile(${target} hot)
  else()
    opscope_compile(${target} cold)
  endif()
endfunction()
