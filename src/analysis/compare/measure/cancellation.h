#pragma once

#include "analysis/compare/run_index.h"

namespace opscope {

// How much of its terms is left in a result, by the last few ops on the way to it. An error in what is left of terms
// that cancel says little.
double share_of_terms(const RunIndex& run, const Value* value);

}  // namespace opscope
