// Puts the suspects of one step in order, the root cause first.
#pragma once

#include "analysis/compare/blame/suspect.h"

namespace opscope {

struct StepSuspects {
  std::vector<Suspect> of_ops;  // confirmed, in the order in which they arose
  std::optional<Suspect> of_stretch;
  std::optional<Suspect> of_setting;
  std::vector<Suspect> of_state;
  bool is_resumed_here = false;
  bool most_weights_differ = false;
  bool first_op_agrees = false;  // the result of the first of `of_ops` has a counterpart after all
};

// After the first, nothing can be told from its consequences, except a setting or a state that differs.
std::vector<Suspect> root_cause_first(StepSuspects suspects);

// What a run that was resumed in or before the finding's step has left out, if the cause tells.
Omission omission_of(const Divergence& divergence);

}  // namespace opscope
