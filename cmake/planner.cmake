# The planner: its layers, commands, bindings, data files, tests and benchmarks.
opscope_find(yaml-cpp libyaml-cpp-dev)
opscope_find(tomlplusplus libtomlplusplus-dev)

# fmt's headers without its implementation, which src/plan/format.cpp alone compiles.
add_library(fmt_declarations INTERFACE)
target_include_directories(fmt_declarations SYSTEM INTERFACE
                           $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

add_subdirectory(src/plan)
add_subdirectory(src/report/plan)
add_subdirectory(src/api/plan)
target_sources(opscope_cli PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/plan/commands.cpp)

if(OPSCOPE_PYTHON)
  add_subdirectory(src/python/plan)
endif()

if(OPSCOPE_TESTS)
  add_subdirectory(tests/cpp/plan)
  add_executable(plan_benchmark benchmarks/plan_benchmark.cpp)
  target_link_libraries(plan_benchmark PRIVATE opscope benchmark::benchmark)
  set_target_properties(plan_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY benchmarks)
endif()
