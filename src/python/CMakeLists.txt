find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# stubgen imports each module, by the name that it has in the wheel.
set(package ${CMAKE_CURRENT_BINARY_DIR}/opscope)
file(CONFIGURE OUTPUT ${package}/__init__.py CONTENT "")

function(opscope_module name)
  nanobind_add_module(${name} NB_SUPPRESS_WARNINGS NOMINSIZE ${ARGN})
  target_link_libraries(${name} PRIVATE opscope)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${OPSCOPE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${opscope_cold_options}>)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN/lib LIBRARY_OUTPUT_DIRECTORY ${package})
  # RUNPATH would hide Python's own RPATH, and load a libstdc++ that is too old for the torch of a conda environment.
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${name} LIBRARY DESTINATION .)
  nanobind_add_stub(${name}_stub MODULE opscope.${name} OUTPUT ${package}/${name}.pyi
                    PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core ${name}
                    PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt)
  install(FILES ${package}/${name}.pyi DESTINATION .)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c *.cpp)
list(REMOVE_ITEM sources plan_module.cpp)
opscope_module(_core ${sources})
opscope_module(_plan_core plan_module.cpp)

# It runs for every op.
set_source_files_properties(python_stacks.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

if(SKBUILD)
  install(FILES ${PROJECT_SOURCE_DIR}/python/opscope.pth DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()
