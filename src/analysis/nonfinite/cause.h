#pragma once

#include "analysis/findings/nonfinite.h"
#include "analysis/nonfinite/lineage.h"

namespace opscope {

// The likely reason for a birth, judged from the op and its inputs' statistics.
NonFiniteCause explain(const Lineage& lineage, const Birth& birth);

// Whether the op's result was merely too large for its type, so that smaller inputs would have done.
bool is_overflow(const Lineage& lineage, const Birth& birth);

}  // namespace opscope
