set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # With relative paths, every checkout shares one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

if(OPSCOPE_SANITIZE)
  add_compile_options(-fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1
                      -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${OPSCOPE_SANITIZE})
endif()

if(OPSCOPE_COVERAGE)
  add_compile_options(--coverage -fprofile-update=atomic)
  add_link_options(--coverage)
endif()

# GCC 12 sees overlapping copies in ordinary std::string code (its bug 105329).
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)
endif()

add_library(opscope_options INTERFACE)
target_include_directories(opscope_options INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(opscope_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                                 $<$<BOOL:${OPSCOPE_WERROR}>:-Werror>)

# Most of a file's time goes to the standard library's headers and templates, which a folder's files can share.
function(opscope_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPSCOPE_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    if(NOT folder STREQUAL CMAKE_CURRENT_BINARY_DIR)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
    endif()
  endforeach()
endfunction()

# One layer of libopscope: opscope_layer(NAME SOURCES ... [USES LIBRARY...])
function(opscope_layer name)
  cmake_parse_arguments(LAYER "" "" "SOURCES;USES" ${ARGN})
  add_library(opscope_${name} OBJECT ${LAYER_SOURCES})
  target_link_libraries(opscope_${name} PUBLIC opscope_options PRIVATE ${LAYER_USES})
  target_compile_options(opscope_${name} PRIVATE -fno-semantic-interposition)
  target_link_libraries(opscope PRIVATE opscope_${name})
  opscope_unite(opscope_${name})
endfunction()
