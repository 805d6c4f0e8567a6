opscope_layer(import
  SOURCES msprobe_dump.cpp msprobe_json.cpp msprobe_names.cpp paddle_line.cpp paddle_log.cpp text_file.cpp
          trace_builder.cpp
  USES nlohmann_json::nlohmann_json)
