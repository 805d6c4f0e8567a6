opscope_layer(report
  SOURCES checker_text.cpp comparison_json.cpp comparison_text.cpp crash_report.cpp csv.cpp diagnosis_json.cpp
          diagnosis_text.cpp flow_report.cpp
          layer_description.cpp memory_json.cpp memory_text.cpp op_listing.cpp op_text.cpp
          precision_report.cpp stall_report.cpp step_summaries.cpp summary_json.cpp text.cpp vitals_json.cpp
          vitals_text.cpp
          graph/graph_dot.cpp graph/graph_json.cpp graph/graph_stacks.cpp graph/graph_words.cpp
          table/row_xml.cpp table/table.cpp table/table_csv.cpp table/workbook.cpp
  USES nlohmann_json::nlohmann_json xlsxwriter)

add_subdirectory(html)
add_subdirectory(plan)
