#pragma once

#include "analysis/compare/comparison.h"

namespace opscope {

// Finds where one process of the candidate first really leaves the reference.
Comparison compare_traces(const std::shared_ptr<const Trace>& reference, const std::shared_ptr<const Trace>& candidate,
                          const std::string& name, const CompareOptions& options);

// Adds another rank's comparison, keeping the root cause first.
void merge_into(Comparison& whole, Comparison part);

}  // namespace opscope
