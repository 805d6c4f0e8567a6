opscope_layer(trace
  SOURCES block_reader.cpp block_writer.cpp digest_codec.cpp folder.cpp mapped_window.cpp missing_ops.cpp
          own_files.cpp record_file.cpp retention.cpp saved_tensors.cpp summary_file.cpp trace.cpp trace_reader.cpp
          trace_secrets.cpp trace_writer.cpp vitals_file.cpp
  USES nlohmann_json::nlohmann_json xxhash)
