add_custom_target(cpp_tests)

# One program of tests against libopscope: opscope_test(NAME SOURCES ... [USES LIBRARY...])
function(opscope_test name)
  cmake_parse_arguments(TEST "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_tests ${TEST_SOURCES})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
  target_link_libraries(${name}_tests PRIVATE ${TEST_USES} GTest::gmock GTest::gtest_main Threads::Threads)
  opscope_compile(${name}_tests cold)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST)
  add_dependencies(cpp_tests ${name}_tests)
endfunction()

add_subdirectory(compare)
add_subdirectory(digest)
add_subdirectory(plan)
add_subdirectory(threads)
add_subdirectory(vitals)

opscope_test(core
  SOURCES base_test.cpp files_test.cpp geometry_test.cpp op_meaning_test.cpp recorder_test.cpp report_test.cpp
          row_keeper_test.cpp secrets_test.cpp sharing_test.cpp step_watch_test.cpp table_test.cpp trace_test.cpp
          unverified_writes_test.cpp
  USES opscope)
