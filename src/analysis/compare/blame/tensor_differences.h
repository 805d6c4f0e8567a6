#pragma once

#include "analysis/compare/align/step_pair.h"
#include "analysis/compare/expect/end_differences.h"

namespace opscope {

// The outputs, gradients and parameters of one step. Without `with_outputs`, those are left to the anchors.
StepEnds measure_tensor_ends(const StepPair& step, double loss_scale, bool with_outputs);

}  // namespace opscope
