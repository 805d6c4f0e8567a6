add_executable(digest_benchmark digest_benchmark.cpp)
target_link_libraries(digest_benchmark PRIVATE opscope_digest hwy::hwy)
target_include_directories(digest_benchmark PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
