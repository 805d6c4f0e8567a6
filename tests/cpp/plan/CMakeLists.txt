opscope_test(plan SOURCES balance_test.cpp cost_test.cpp pipeline_test.cpp search_test.cpp USES opscope)
