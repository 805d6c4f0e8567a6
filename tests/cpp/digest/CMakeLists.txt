add_executable(digest_tests checksum_test.cpp golden_test.cpp layout_test.cpp reference.cpp samples.cpp sketch_test.cpp
                            values_test.cpp)
target_link_libraries(digest_tests PRIVATE opscope_digest hwy::hwy GTest::gtest_main Threads::Threads)
gtest_discover_tests(digest_tests)
