# Found only here, since nanobind would take the target for its own, newer copy.
opscope_find(tsl-robin-map robin-map-dev)

opscope_layer(record
  SOURCES alarm.cpp allocator_log.cpp core_table.cpp device_queue.cpp fatal_signals.cpp geometry.cpp memory_tracker.cpp
          module_norms.cpp native_stacks.cpp node_origins.cpp recorder.cpp recorder_ops.cpp recorder_training.cpp
          run_vitals.cpp site_table.cpp step_clock.cpp storage_table.cpp symbols.cpp tensor_saver.cpp value_tracker.cpp
  USES tsl::robin_map xxhash)

# GCC brings libbacktrace, in a folder that also holds headers for GCC alone. Without it, C++ stacks have no lines.
find_library(BACKTRACE_LIBRARY libbacktrace.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
find_file(BACKTRACE_HEADER backtrace.h HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} PATH_SUFFIXES include)
if(BACKTRACE_LIBRARY AND BACKTRACE_HEADER)
  set_source_files_properties(native_stacks.cpp PROPERTIES
                              COMPILE_DEFINITIONS OPSCOPE_BACKTRACE_HEADER="${BACKTRACE_HEADER}")
  target_link_libraries(opscope PRIVATE ${BACKTRACE_LIBRARY})
endif()
