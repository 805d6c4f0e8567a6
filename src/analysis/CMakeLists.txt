opscope_layer(analysis
  SOURCES op_query.cpp summary.cpp
          nonfinite/cause.cpp nonfinite/damage.cpp nonfinite/diagnose.cpp nonfinite/gradient_damage.cpp
          nonfinite/lineage.cpp nonfinite/op_rules.cpp nonfinite/output_damage.cpp
          nonfinite/result_damage.cpp nonfinite/story.cpp
  USES fmt::fmt-header-only)
