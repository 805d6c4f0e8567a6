// What a step takes over from those before it, or from a checkpoint: buffers, the loss scale, and the optimizer's
// settings and state.
#pragma once

#include "analysis/compare/align/step_pair.h"
#include "analysis/compare/blame/suspect.h"

namespace opscope {

// For the step in which one run `loads` its checkpoint, and for the next, which has what the program does after an
// update, such as averaging. At most one suspect of each cause, all of them confirmed.
std::vector<Suspect> unrestored_state(const StepPair& step, bool loads);

// A setting of the optimizer that differs for some parameter, such as its learning rate. It is confirmed if it is a
// number that differs plainly, whose effect rounding may hide.
std::optional<Suspect> differing_setting(const StepPair& step);

}  // namespace opscope
