add_executable(digest_benchmark digest_benchmark.cpp)
target_link_libraries(digest_benchmark PRIVATE opscope_digest hwy::hwy)
target_include_directories(digest_benchmark PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(plan_benchmark plan_benchmark.cpp)
target_link_libraries(plan_benchmark PRIVATE opscope benchmark::benchmark)

add_custom_target(cpp_benchmarks DEPENDS digest_benchmark plan_benchmark)
