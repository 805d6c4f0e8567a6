opscope_layer(plan_api SOURCES answer.cpp jobs.cpp recorded_layers.cpp)
