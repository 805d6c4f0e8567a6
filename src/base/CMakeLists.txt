opscope_layer(base
  SOURCES error.cpp held_file.cpp log.cpp op_pattern.cpp process.cpp progress.cpp secret_names.cpp secrets.cpp
          selection.cpp sizes.cpp suggest.cpp utf8.cpp
  USES PkgConfig::RE2)
