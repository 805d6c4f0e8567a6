// Holds what two functions have returned against each other. Only opscope.testing records that.
#pragma once

#include "analysis/compare/comparison.h"

namespace opscope {

// Adds a finding to a comparison that has none, and returns whether every value agrees to the last bit.
// The comparison's ends must have been judged, since the room grows with their errors.
bool judge_returned_values(const Trace& reference, const Trace& candidate, bool exact, bool trains,
                           Comparison& comparison);

}  // namespace opscope
