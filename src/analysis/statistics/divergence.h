#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/statistics/judge.h"

namespace opscope {

// Puts a difference into words. `reference` is null for an op that only the candidate ran.
Divergence describe_divergence(const Trace& reference_trace, const LoggedTensor* reference,
                               const Trace& candidate_trace, const LoggedTensor& candidate, const Judgement& judgement);

// "the output of matmul", "linear_0.w_0"
std::string describe_tensor(const Trace& trace, const LoggedTensor& tensor);

}  // namespace opscope
