opscope_layer(digest SOURCES digest.cpp elements.cpp gather.cpp layout.cpp scan.cpp tally.cpp USES hwy::hwy)
