// The passes, in their order, over the steps of two processes that are in memory together.
#pragma once

#include "analysis/compare/blame/error_flow.h"
#include "analysis/compare/blame/gradients.h"
#include "analysis/compare/expect/end_differences.h"

namespace opscope {

// What the windows so far have shown.
struct ComparisonSoFar {
  Comparison result;
  EndSeries series;
  FlowMemory flow;
  GradientJudge gradients;
  std::vector<TensorRow> rows;  // of the present window
  double hidden_rounding = 0;
  bool moves_tokens = false;  // as it then does in the steps without rows too
  bool has_ranks = false;     // so a gradient may be only a part, which is judged with the others
  bool has_just_resumed = false;
  bool has_measured_output = false;
};

void compare_window(RunIndex& reference, RunIndex& candidate, const CompareOptions& options, ComparisonSoFar& progress);

}  // namespace opscope
