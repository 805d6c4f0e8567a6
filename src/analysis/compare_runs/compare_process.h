#pragma once

#include <functional>

#include "analysis/compare/comparison.h"
#include "trace/step_windows.h"

namespace opscope {

// Is shown the steps of each run as they are read.
using WindowVisitor =
    std::function<void(const Trace& reference, StepRange theirs, const Trace& candidate, StepRange ours)>;

// Finds where one recorded process of the candidate first really leaves the reference. With `has_ranks`, there are
// others that share its work.
Comparison compare_process(StepWindows& reference, StepWindows& candidate, const std::string& name,
                           const CompareOptions& options, bool has_ranks, const WindowVisitor& visit);

// Adds another rank's comparison, keeping the root cause first.
void merge_into(Comparison& whole, Comparison part);

}  // namespace opscope
