opscope_layer(base
  SOURCES error.cpp log.cpp op_pattern.cpp process.cpp progress.cpp secrets.cpp selection.cpp sizes.cpp suggest.cpp
          utf8.cpp)
