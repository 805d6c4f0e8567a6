opscope_test(digest
  SOURCES checksum_test.cpp golden_test.cpp kernel_test.cpp layout_test.cpp reference.cpp samples.cpp sketch_test.cpp
          values_test.cpp ${PROJECT_SOURCE_DIR}/src/device/job.cpp
  USES opscope_digest hwy::hwy)
