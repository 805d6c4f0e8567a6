// Puts what the ends say above what the ops do.
#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/findings/diagnosis.h"

namespace opscope {

// Gives the verdict. A run whose diagnosis could find no NaN and no crash may have an empty one.
void conclude(Comparison& comparison, const Diagnosis& reference, const Diagnosis& candidate);

}  // namespace opscope
