# How the code is cut into units and optimised, for a short wait after an edit.

# The build type's full optimisation takes twice as long, and only code that a benchmark times gains by it.
set(opscope_cold_options $<$<CONFIG:Release>:-O1>)
set(opscope_hot_options "")

# GCC needs a precompiled header for each level of optimisation.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/headers.cpp CONTENT "")
foreach(level hot cold)
  add_library(opscope_${level}_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
  target_link_libraries(opscope_${level}_headers PRIVATE opscope_options)
  target_compile_options(opscope_${level}_headers PRIVATE ${opscope_${level}_options})
  target_precompile_headers(opscope_${level}_headers PRIVATE
    <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <deque> <filesystem> <fstream> <functional> <map> <memory>
    <mutex> <numeric> <optional> <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>
    <fmt/format.h>)
endforeach()

# Compiles a target's files as one unit, since most of a file's time goes to templates that they share.
# LEVEL is hot or cold.
function(opscope_compile target level)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPSCOPE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE ${opscope_${level}_options} -fPIC)
  target_precompile_headers(${target} REUSE_FROM opscope_${level}_headers)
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
