opscope_embed(assets report/html/assets.h opscope::html::assets)

opscope_layer(html_report
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp
          chart_data.cpp graph_data.cpp op_choice.cpp op_data.cpp packing.cpp page.cpp plan_page.cpp run_page.cpp
          verdict_data.cpp
  USES nlohmann_json::nlohmann_json)
