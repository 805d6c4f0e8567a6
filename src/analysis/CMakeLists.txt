opscope_layer(analysis
  SOURCES crash.cpp op_query.cpp operator_stats.cpp summary.cpp unchecked.cpp vitals.cpp
          compare/alignment.cpp compare/arguments.cpp compare/attention_scale.cpp compare/compare.cpp
          compare/detour.cpp compare/error_flow.cpp compare/exact_gap.cpp compare/gap.cpp compare/judge_detours.cpp
          compare/judge_ops.cpp compare/judge_results.cpp compare/loss_scale.cpp compare/op_traits.cpp
          compare/run_index.cpp compare/saved_pairs.cpp compare/sequence_diff.cpp compare/suspect.cpp
          ends/ends.cpp ends/judge_ends.cpp ends/loss_gaps.cpp ends/tensor_gaps.cpp ends/verdict.cpp
          flow/backward_failure.cpp flow/cuts.cpp flow/gradient_flow.cpp
          graph/backward_graph.cpp graph/build.cpp graph/draft.cpp graph/fold.cpp graph/forward_graph.cpp
          graph/gradients.cpp graph/graph.cpp graph/groups.cpp graph/links.cpp graph/marks.cpp graph/merge.cpp
          graph/narrow.cpp graph/simplify.cpp
          layers/layer_list.cpp layers/layer_profile.cpp
          memory/blocks.cpp memory/classify.cpp memory/leaks.cpp memory/memory.cpp memory/snapshot.cpp
          nonfinite/cause.cpp nonfinite/damage.cpp nonfinite/diagnose.cpp nonfinite/gradient_damage.cpp
          nonfinite/lineage.cpp nonfinite/op_rules.cpp nonfinite/output_damage.cpp nonfinite/result_damage.cpp
          nonfinite/story.cpp nonfinite/unrecorded_loss.cpp
          precision/advice.cpp precision/autocast.cpp
          ranks/drift.cpp ranks/holdings.cpp ranks/join.cpp ranks/layouts.cpp ranks/rank_tail.cpp ranks/stall.cpp
          statistics/compare_statistics.cpp statistics/diagnose_statistics.cpp statistics/divergence.cpp
          statistics/judge.cpp statistics/logged_tensor.cpp statistics/pairing.cpp)
