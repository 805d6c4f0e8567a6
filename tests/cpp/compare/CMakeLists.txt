opscope_test(compare
  SOURCES align_test.cpp blame_test.cpp classify_test.cpp expect_test.cpp measure_test.cpp ports_test.cpp
          resumes_test.cpp synthetic_ops.cpp synthetic_run.cpp synthetic_training.cpp tokens_test.cpp
  USES opscope)
