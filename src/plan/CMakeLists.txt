# The data files are embedded, so that the library needs nothing beside it.
file(GLOB_RECURSE data_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/data data/*)
set(BUILT_IN_FILES "")
foreach(path ${data_files})
  file(READ data/${path} text)
  string(APPEND BUILT_IN_FILES "\n{\"${path}\", R\"file(${text})file\"},")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS data/${path})
endforeach()
configure_file(input/built_in.cpp.in built_in.cpp @ONLY)

opscope_layer(plan
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/built_in.cpp
          linear_algebra.cpp
          balance/anneal.cpp balance/arrangement.cpp balance/balance.cpp balance/files.cpp balance/fitting.cpp
          balance/memory_fit.cpp balance/model_balance.cpp balance/problem.cpp balance/proof.cpp
          cost/calibrate.cpp cost/cost_model.cpp cost/explain.cpp cost/layout.cpp cost/measured_runs.cpp
          cost/profile.cpp cost/setup.cpp cost/stated_layout.cpp
          formula/expression.cpp formula/program.cpp formula/sheet.cpp
          input/node.cpp input/parse_document.cpp input/shell_script.cpp input/shell_words.cpp input/text.cpp
          model/hugging_face.cpp model/job.cpp model/megatron_job.cpp model/mindformers_keys.cpp
          model/mindspore_jobs.cpp model/model.cpp model/torchtitan_job.cpp
          pipeline/placement.cpp pipeline/schedule.cpp pipeline/simulator.cpp
          search/search.cpp search/space.cpp
  USES nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus yaml-cpp)

# The formulas' interpreter is one switch, which runs twice as fast without indirect jumps on an AMD EPYC.
set_source_files_properties(formula/program.cpp PROPERTIES COMPILE_OPTIONS -fno-jump-tables)
