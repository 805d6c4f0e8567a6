# The page's sources are embedded, so that the library needs nothing beside it.
file(GLOB_RECURSE asset_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/assets assets/*)
set(ASSETS "")
foreach(path ${asset_files})
  file(READ assets/${path} text)
  string(APPEND ASSETS "\n{\"${path}\", R\"file(${text})file\"},")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS assets/${path})
endforeach()
configure_file(assets.cpp.in assets.cpp @ONLY)

opscope_layer(html_report
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp
          chart_data.cpp graph_data.cpp op_choice.cpp op_data.cpp packing.cpp page.cpp plan_page.cpp run_page.cpp
          verdict_data.cpp
  USES nlohmann_json::nlohmann_json)
