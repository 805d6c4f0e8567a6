opscope_test(digest
  SOURCES brief_test.cpp checksum_test.cpp chunks_test.cpp golden_test.cpp layout_test.cpp reference.cpp rows_test.cpp
          samples.cpp sketch_test.cpp values_test.cpp
  USES opscope_digest hwy::hwy)

add_library(mock_gpu SHARED mock_driver.cpp mock_kernels.cpp)
target_link_libraries(mock_gpu PRIVATE opscope_options)
opscope_compile(mock_gpu cold)

# Empty libraries with the names of NVIDIA's, through which dlsym finds the mock's functions.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(name cuda nvrtc)
  add_library(mock_${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(mock_${name} PRIVATE mock_gpu)
  target_link_options(mock_${name} PRIVATE LINKER:--no-as-needed)
  set_target_properties(mock_${name} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY mock)
endforeach()
set_target_properties(mock_cuda PROPERTIES SOVERSION 1)

opscope_test(kernel
  SOURCES kernel_test.cpp launch_test.cpp reference.cpp samples.cpp
  USES opscope hwy::hwy mock_gpu ${CMAKE_DL_LIBS})
target_compile_definitions(kernel_tests PRIVATE MOCK_DRIVER="$<TARGET_FILE:mock_cuda>"
                                                MOCK_NVRTC="$<TARGET_FILE:mock_nvrtc>")
add_dependencies(kernel_tests mock_cuda mock_nvrtc)
