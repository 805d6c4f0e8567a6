# Only the folders that a recording needs, so that `make sanitize-threads` need not build all of libopscope.
add_library(recorder_only SHARED)
target_link_libraries(recorder_only PUBLIC opscope_options
  PRIVATE opscope_base opscope_vitals opscope_ops opscope_digest opscope_device opscope_trace opscope_record Threads::Threads
          ${CMAKE_DL_LIBS} $<$<BOOL:${BACKTRACE_LIBRARY}>:${BACKTRACE_LIBRARY}>)

opscope_test(recorder_threads SOURCES recorder_threads_test.cpp device_queue_test.cpp stall_watch_test.cpp USES recorder_only)
