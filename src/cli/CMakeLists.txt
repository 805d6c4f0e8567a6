add_executable(opscope_cli
  child_process.cpp compare.cpp diagnose.cpp graph.cpp main.cpp memory.cpp parser.cpp planner.cpp precision.cpp
  python.cpp report.cpp run.cpp setup.cpp show.cpp terminal.cpp vitals.cpp)
target_link_libraries(opscope_cli PRIVATE opscope CLI11::CLI11)
opscope_unite(opscope_cli)
set_target_properties(opscope_cli PROPERTIES OUTPUT_NAME opscope INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS opscope_cli RUNTIME DESTINATION bin)
