// What must be mended in an alignment by order where one run has a kernel in place of the other's ops.
#pragma once

#include "analysis/compare/run_index.h"

namespace opscope {

// For the ops of `step`, which is one of `ours`.
void mend_pairs_near_kernels(RunIndex& ours, RunIndex& theirs, const StepIndex& step);

}  // namespace opscope
