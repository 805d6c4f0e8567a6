#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/run_index.h"

namespace opscope {

// The candidate's loss scale over the reference's. A loss scale is GradScaler's, or a factor on the loss that the step
// takes out again after backward. Any other factor on the loss is part of the computation.
double relative_loss_scale(const RunIndex& reference, const RunIndex& candidate, std::uint64_t step,
                           const CompareOptions& options);

// People and scalers choose powers of two or round decimal numbers. 1 if the ratio is near neither.
double nearest_loss_scale(double ratio);

// Whether an op after backward multiplies by the inverse of `scale`.
bool is_taken_out(const RunIndex& run, const StepIndex& step, double scale, double tolerance = kFactorRounding);

// Whether a scaled step's gradients overflowed, so that its update was left out.
bool was_skipped(const RunIndex& run, const StepIndex& step);

}  // namespace opscope
