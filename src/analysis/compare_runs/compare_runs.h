#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/compare_runs/compared_run.h"

namespace opscope {

// Rank by rank, or by their parameters if they divide the work differently. Without a candidate, it only lists the
// reference's rows. Throws Error if a process cannot be read, or the runs have no rank in common.
Comparison compare_runs(const ComparedRun& reference, const ComparedRun& candidate, const CompareOptions& options);

}  // namespace opscope
