#pragma once

#include "analysis/warning.h"
#include "trace/trace.h"

namespace opscope {

// The results of ops that could hold a NaN and have no statistics. Unknown is not healthy.
struct UncheckedTensors {
  Warnings warnings;          // one for each kind
  bool hides_result = false;  // a loss, gradient, parameter or output is among them, so there can be no verdict
};

UncheckedTensors find_unchecked(const Trace& trace);

// The op's first tensor, if that is a large table which has no statistics because the op touches only a few rows.
const Value* unread_table(const Trace& trace, const Op& op);

}  // namespace opscope
