#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/statistics/judge.h"

namespace opscope {

// `reference` is null for an op that only the candidate ran.
Finding make_finding(const Trace& reference_trace, const LoggedTensor* reference, const Trace& candidate_trace,
                     const LoggedTensor& candidate, const Deviation& deviation);

Subject subject_of(const Trace& trace, const LoggedTensor& tensor);

}  // namespace opscope
