opscope_layer(digest SOURCES digest.cpp gather.cpp layout.cpp scan.cpp tally.cpp USES hwy::hwy)
