# find_package(opscope) gives:
#
#   opscope::opscope    the library, with opscope/vitals.h; needs no torch
#   opscope::cli        the `opscope` program
#   opscope::libtorch   opscope/libtorch.h, if find_package(Torch) came first. It is compiled within your project,
#                       because torch's observer interface has no stable ABI.
get_filename_component(_opscope_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET opscope::opscope)
  add_library(opscope::opscope SHARED IMPORTED)
  set_target_properties(opscope::opscope PROPERTIES
    IMPORTED_LOCATION "${_opscope_root}/lib/libopscope.so"
    IMPORTED_SONAME libopscope.so
    INTERFACE_INCLUDE_DIRECTORIES "${_opscope_root}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_17)

  add_executable(opscope::cli IMPORTED)
  set_target_properties(opscope::cli PROPERTIES IMPORTED_LOCATION "${_opscope_root}/bin/opscope")
endif()

if(TARGET torch AND NOT TARGET opscope::libtorch)
  file(GLOB _opscope_sources "${_opscope_root}/share/opscope/torch/*.cpp")
  add_library(opscope_libtorch STATIC EXCLUDE_FROM_ALL
    ${_opscope_sources} "${_opscope_root}/share/opscope/libtorch/libtorch.cpp")
  target_include_directories(opscope_libtorch PUBLIC "${_opscope_root}/share/opscope/libtorch")
  target_link_libraries(opscope_libtorch PUBLIC opscope::opscope torch)
  target_compile_features(opscope_libtorch PRIVATE cxx_std_20)
  # It runs for every op, and must agree with torch's own build on what NDEBUG leaves out of torch's classes.
  target_compile_definitions(opscope_libtorch PRIVATE NDEBUG)
  target_compile_options(opscope_libtorch PRIVATE -O2 -g0 -w)
  # As one unit, torch's headers are parsed once.
  set_target_properties(opscope_libtorch PROPERTIES
    POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_library(opscope::libtorch ALIAS opscope_libtorch)
endif()

if("libtorch" IN_LIST opscope_FIND_COMPONENTS AND NOT TARGET opscope::libtorch)
  set(opscope_FOUND FALSE)
  set(opscope_NOT_FOUND_MESSAGE "opscope's libtorch component needs find_package(Torch) to come first")
endif()

unset(_opscope_root)
unset(_opscope_sources)
