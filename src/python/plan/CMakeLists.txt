# The targets of an imported package are known only in the folder that found it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_plan_core NB_SUPPRESS_WARNINGS module.cpp)
target_link_libraries(_plan_core PRIVATE opscope)
set_target_properties(_plan_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS _plan_core LIBRARY DESTINATION .)
