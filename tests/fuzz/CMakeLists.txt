add_library(fuzz_readers STATIC message_readers.cpp plan_readers.cpp readers.cpp run_readers.cpp side_file_readers.cpp)
target_include_directories(fuzz_readers PUBLIC ${PROJECT_SOURCE_DIR}/tests/cpp)
target_compile_definitions(fuzz_readers PRIVATE OPSCOPE_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_readers PUBLIC opscope)
set_target_properties(fuzz_readers PROPERTIES UNITY_BUILD ${OPSCOPE_UNITY})

opscope_test(mutation SOURCES mutation_test.cpp USES fuzz_readers)

if(OPSCOPE_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE fuzz_readers -fsanitize=fuzzer)
endif()
