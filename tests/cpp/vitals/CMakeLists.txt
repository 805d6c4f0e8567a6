add_executable(vitals_program program.cpp program_early.cpp)
target_link_libraries(vitals_program PRIVATE recorder_only)

opscope_test(registry SOURCES registry_test.cpp USES recorder_only)
target_compile_definitions(registry_tests PRIVATE VITALS_PROGRAM="$<TARGET_FILE:vitals_program>")
add_dependencies(registry_tests vitals_program)

opscope_test(vitals SOURCES built_in_test.cpp USES opscope)
