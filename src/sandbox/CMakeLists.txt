opscope_layer(sandbox
  SOURCES interceptor.cpp overlay.cpp requests.cpp sandbox.cpp supervisor.cpp system_calls.cpp tracee.cpp
  USES PkgConfig::RE2)
