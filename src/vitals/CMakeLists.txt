opscope_layer(vitals SOURCES git_commit.cpp process_vitals.cpp registry.cpp)
