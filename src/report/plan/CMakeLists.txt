opscope_layer(plan_report
  SOURCES balance_text.cpp estimate_text.cpp explain_text.cpp json.cpp launch.cpp pictures.cpp table.cpp
  USES nlohmann_json::nlohmann_json)
