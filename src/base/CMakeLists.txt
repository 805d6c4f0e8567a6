opscope_layer(base SOURCES error.cpp log.cpp selection.cpp sizes.cpp suggest.cpp USES fmt::fmt-header-only)
