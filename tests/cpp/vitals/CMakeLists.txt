# Built from the sources rather than against libopscope, so that `make sanitize-threads` need not build all of that.
set(source ${PROJECT_SOURCE_DIR}/src)
add_library(vitals_only SHARED
  $<TARGET_OBJECTS:opscope_base>
  ${source}/trace/mapped_window.cpp
  ${source}/trace/block_reader.cpp ${source}/trace/block_writer.cpp ${source}/trace/folder.cpp
  ${source}/trace/record_file.cpp ${source}/trace/vitals_file.cpp ${source}/vitals/registry.cpp)
target_link_libraries(vitals_only PUBLIC opscope_options PRIVATE PkgConfig::RE2 xxhash Threads::Threads)
opscope_compile(vitals_only cold)

add_executable(vitals_program program.cpp program_early.cpp)
target_link_libraries(vitals_program PRIVATE vitals_only)

opscope_test(registry SOURCES registry_test.cpp USES vitals_only)
target_compile_definitions(registry_tests PRIVATE VITALS_PROGRAM="$<TARGET_FILE:vitals_program>")
add_dependencies(registry_tests vitals_program)

opscope_test(vitals SOURCES built_in_test.cpp USES opscope)
