# The planner: its layers, commands, bindings, data files, tests and benchmarks.
