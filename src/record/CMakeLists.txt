opscope_layer(record
  SOURCES alarm.cpp core_table.cpp geometry.cpp node_origins.cpp recorder.cpp recorder_ops.cpp site_table.cpp
          step_clock.cpp symbols.cpp value_tracker.cpp
  USES fmt::fmt-header-only xxhash)
