opscope_layer(api
  SOURCES claim.cpp compare.cpp compared_run.cpp comparison_table.cpp destination.cpp diagnose.cpp dry_run.cpp
          graph.cpp graphviz.cpp
          launch.cpp memory.cpp native_recording.cpp output_file.cpp precision.cpp rank.cpp record_settings.cpp
          recording.cpp report.cpp report_file.cpp report_process.cpp runs.cpp show.cpp version.cpp vitals.cpp
          live/checker.cpp live/dumps.cpp live/live.cpp live/log_file.cpp live/verbose_log.cpp
  USES nlohmann_json::nlohmann_json)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS OPSCOPE_VERSION="${PROJECT_VERSION}")

add_subdirectory(plan)
