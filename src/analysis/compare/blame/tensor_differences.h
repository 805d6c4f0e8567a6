#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/compare/expect/end_differences.h"
#include "analysis/compare/run_index.h"

namespace opscope {

// The outputs, gradients and parameters of the steps that both runs have recorded.
EndSeries measure_tensor_ends(const RunIndex& reference, const RunIndex& candidate, const CompareOptions& options);

}  // namespace opscope
