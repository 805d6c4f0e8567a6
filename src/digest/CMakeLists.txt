opscope_layer(digest SOURCES digest.cpp elements.cpp gather.cpp layout.cpp scan.cpp tally.cpp USES hwy::hwy)

# Highway compiles each of these once for every instruction set, by having it include itself.
set_source_files_properties(gather.cpp scan.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
