# Found only here, since nanobind would take the target for its own, newer copy.
opscope_find(tsl-robin-map robin-map-dev)

opscope_layer(record
  SOURCES alarm.cpp core_table.cpp geometry.cpp node_origins.cpp recorder.cpp recorder_ops.cpp site_table.cpp
          step_clock.cpp storage_table.cpp symbols.cpp tensor_saver.cpp value_tracker.cpp
  USES tsl::robin_map xxhash)
