opscope_embed(data plan/input/built_in.h opscope::plan::built_in_files)

opscope_layer(plan
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/data.cpp
          linear_algebra.cpp
          balance/anneal.cpp balance/arrangement.cpp balance/balance.cpp balance/files.cpp balance/fitting.cpp
          balance/memory_fit.cpp balance/model_balance.cpp balance/problem.cpp balance/proof.cpp
          cost/calibrate.cpp cost/cost_model.cpp cost/explain.cpp cost/layout.cpp cost/measured_runs.cpp
          cost/profile.cpp cost/setup.cpp cost/stated_layout.cpp
          formula/expression.cpp formula/program.cpp formula/quantity.cpp formula/sheet.cpp
          input/node.cpp input/node_maker.cpp input/parse_document.cpp input/parse_json.cpp input/shell_script.cpp
          input/shell_words.cpp input/text.cpp
          model/hugging_face.cpp model/job.cpp model/megatron_job.cpp model/mindformers_keys.cpp
          model/mindspore_jobs.cpp model/model.cpp model/torchtitan_job.cpp
          pipeline/placement.cpp pipeline/schedule.cpp pipeline/simulator.cpp
          search/search.cpp search/space.cpp
  USES nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus yaml-cpp)

# The formulas' interpreter is one switch, which runs twice as fast without indirect jumps on an AMD EPYC.
set_source_files_properties(formula/program.cpp PROPERTIES COMPILE_OPTIONS -fno-jump-tables)
