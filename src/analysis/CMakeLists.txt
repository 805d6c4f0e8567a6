opscope_layer(analysis
  SOURCES op_query.cpp summary.cpp
          compare/alignment.cpp compare/arguments.cpp compare/attention_scale.cpp compare/compare.cpp
          compare/detour.cpp compare/error_flow.cpp compare/exact_gap.cpp compare/gap.cpp compare/judge_detours.cpp
          compare/judge_ops.cpp compare/judge_results.cpp compare/loss_scale.cpp compare/op_traits.cpp
          compare/run_index.cpp compare/saved_pairs.cpp compare/sequence_diff.cpp compare/suspect.cpp
          layers/layer_list.cpp layers/layer_profile.cpp
          memory/blocks.cpp memory/classify.cpp memory/leaks.cpp memory/memory.cpp memory/snapshot.cpp vitals.cpp
          nonfinite/cause.cpp nonfinite/damage.cpp nonfinite/diagnose.cpp nonfinite/gradient_damage.cpp
          nonfinite/lineage.cpp nonfinite/op_rules.cpp nonfinite/output_damage.cpp nonfinite/result_damage.cpp
          nonfinite/story.cpp
          precision/advice.cpp precision/autocast.cpp
          statistics/compare_statistics.cpp statistics/diagnose_statistics.cpp statistics/divergence.cpp
          statistics/judge.cpp statistics/logged_tensor.cpp statistics/pairing.cpp)
