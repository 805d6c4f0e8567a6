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

}  // namespace opscope
