#pragma once

#include "analysis/compare/run_index.h"

namespace opscope {

// By how much a step's gradients are multiplied: GradScaler's scale, or a factor on the loss that the step takes out
// again after backward. Any other factor on the loss is part of the computation.
double loss_scale_of(const RunIndex& run, const StepIndex& step);

// Whether a scaled step's gradients overflowed, so that its update was left out.
bool was_skipped(const RunIndex& run, const StepIndex& step);

}  // namespace opscope
