#pragma once

#include <span>

#include "analysis/compare/expect/end_differences.h"
#include "trace/summary_file.h"

namespace opscope {

// Adds the losses of all the steps that both runs have, whether their ops were recorded or not. `loss_scales` are those
// that were found in the recorded steps.
void add_loss_differences(std::span<const StepSummary> reference, std::span<const StepSummary> candidate,
                          std::span<const double> loss_scales, EndSeries& series);

// The steps of a run whose ranks each have a part of the loss.
std::vector<StepSummary> sum_losses(std::span<const std::vector<StepSummary>> ranks);

}  // namespace opscope
