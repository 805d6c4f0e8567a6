// The ends of two runs decide whether they differ. Pairing their ops only says where, and can excuse no end.
#pragma once

#include <span>

#include "analysis/compare/comparison.h"
#include "analysis/compare/run_index.h"
#include "trace/summary_file.h"

namespace opscope {

// For one process of each run, once their ops are aligned and `result` has the loss scales.
void compare_ends(const RunIndex& reference, const RunIndex& candidate, const CompareOptions& options,
                  Comparison& result);

// For runs that divide their work differently, by the summaries of all their ranks.
void compare_total_losses(std::span<const std::vector<StepSummary>> reference,
                          std::span<const std::vector<StepSummary>> candidate, Comparison& result);

void merge_into(Ends& whole, Ends part);

}  // namespace opscope
