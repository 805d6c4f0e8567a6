opscope_layer(api
  SOURCES compare.cpp comparison_table.cpp destination.cpp diagnose.cpp record_settings.cpp recording.cpp
          precision.cpp runs.cpp show.cpp version.cpp
          memory.cpp native_recording.cpp vitals.cpp
  USES nlohmann_json::nlohmann_json)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS OPSCOPE_VERSION="${PROJECT_VERSION}")

add_subdirectory(plan)
