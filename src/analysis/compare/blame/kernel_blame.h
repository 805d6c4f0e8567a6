#pragma once

#include <vector>

#include "analysis/compare/blame/unpaired_path.h"

namespace opscope {

// The kernels on the candidate's path that may have made it go wrong, the likeliest first. A kernel is cleared if its
// results are found, within `tolerance`, among those of the reference's path.
std::vector<const OpInstance*> suspect_kernels(const RunIndex& reference, const UnpairedPath& theirs,
                                               const RunIndex& candidate, const UnpairedPath& ours, double tolerance,
                                               double loss_scale);

}  // namespace opscope
