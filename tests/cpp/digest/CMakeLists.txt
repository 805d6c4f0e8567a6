opscope_test(digest
  SOURCES checksum_test.cpp golden_test.cpp layout_test.cpp reference.cpp samples.cpp sketch_test.cpp values_test.cpp
  USES opscope_digest hwy::hwy)
