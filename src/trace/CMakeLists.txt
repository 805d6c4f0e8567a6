opscope_layer(trace
  SOURCES block_reader.cpp block_writer.cpp digest_codec.cpp folder.cpp retention.cpp trace.cpp
          trace_reader.cpp trace_writer.cpp
  USES fmt::fmt-header-only xxhash)
