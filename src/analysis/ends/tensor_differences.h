#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/compare/run_index.h"
#include "analysis/ends/end_differences.h"

namespace opscope {

// The outputs, gradients and parameters of the steps that both runs have recorded.
EndSeries measure_tensor_ends(const RunIndex& reference, const RunIndex& candidate, const CompareOptions& options);

}  // namespace opscope
