# Other tools' dumps, and the workbook: their layers, tests and benchmarks.
find_path(XLSXWRITER_INCLUDE_DIR xlsxwriter.h)
find_library(XLSXWRITER_LIBRARY xlsxwriter)
if(NOT XLSXWRITER_INCLUDE_DIR OR NOT XLSXWRITER_LIBRARY)
  message(FATAL_ERROR "opscope needs libxlsxwriter. On Debian or Ubuntu: apt-get install libxlsxwriter-dev")
endif()
add_library(xlsxwriter INTERFACE)
target_include_directories(xlsxwriter SYSTEM INTERFACE ${XLSXWRITER_INCLUDE_DIR})
target_link_libraries(xlsxwriter INTERFACE ${XLSXWRITER_LIBRARY})

opscope_layer(import
  SOURCES src/import/msprobe_dump.cpp src/import/msprobe_json.cpp src/import/msprobe_names.cpp
          src/import/paddle_line.cpp src/import/paddle_log.cpp src/import/text_file.cpp src/import/trace_builder.cpp
  USES fmt::fmt-header-only nlohmann_json::nlohmann_json)

opscope_layer(statistics
  SOURCES src/analysis/statistics/compare_statistics.cpp src/analysis/statistics/diagnose_statistics.cpp
          src/analysis/statistics/divergence.cpp src/analysis/statistics/judge.cpp
          src/analysis/statistics/logged_tensor.cpp src/analysis/statistics/pairing.cpp
  USES fmt::fmt-header-only)

opscope_layer(table
  SOURCES src/api/compare_accuracy.cpp src/api/comparison_table.cpp
          src/report/table/row_xml.cpp src/report/table/table.cpp src/report/table/table_csv.cpp
          src/report/table/workbook.cpp
  USES fmt::fmt-header-only xlsxwriter)

if(OPSCOPE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_accuracy NB_SUPPRESS_WARNINGS NOMINSIZE src/python/compare_accuracy.cpp)
  target_link_libraries(_accuracy PRIVATE opscope)
  set_target_properties(_accuracy PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _accuracy LIBRARY DESTINATION .)
endif()

if(OPSCOPE_TESTS)
  opscope_test(import SOURCES tests/cpp/import/table_test.cpp USES opscope)
endif()
