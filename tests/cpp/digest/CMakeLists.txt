opscope_test(digest
  SOURCES checksum_test.cpp golden_test.cpp kernel_test.cpp layout_test.cpp reference.cpp samples.cpp sketch_test.cpp
          values_test.cpp ${PROJECT_SOURCE_DIR}/src/device/job.cpp
  USES opscope_digest hwy::hwy)

# It defines CUDA's keywords as macros.
set_source_files_properties(kernel_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
