opscope_layer(sandbox SOURCES interceptor.cpp overlay.cpp sandbox.cpp supervisor.cpp system_calls.cpp tracee.cpp)
