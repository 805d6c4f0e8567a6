// The ends of two runs decide whether they differ. Pairing their ops only says where, and can excuse no end.
#pragma once

#include <span>

#include "analysis/compare/expect/end_differences.h"
#include "analysis/compare/run_index.h"
#include "trace/summary_file.h"

namespace opscope {

// Adds what the judge makes of the series. A finding of the ops, if there is one, chooses the step of the readings.
void take_judgement(const EndSeries& series, const EndsJudgement& judgement, const Finding* finding, Ends& ends);

// Gives the finding of a leap the first op that is as far off, or else the line of the loss.
void place_leap(const RunIndex& reference, const RunIndex& candidate, const EndExcess& leap, double loss_scale,
                Finding& finding);

// For runs that divide their work differently, by the summaries of all their ranks.
void compare_total_losses(std::span<const std::vector<StepSummary>> reference,
                          std::span<const std::vector<StepSummary>> candidate, Comparison& result);

bool lengths_differ(std::span<const StepSummary> a, std::span<const StepSummary> b);

void merge_into(Ends& whole, Ends part);

}  // namespace opscope
