#pragma once

#include <string>
#include <vector>

#include "trace/trace.h"

namespace opscope {

// The results of ops that could hold a NaN and have no statistics. Unknown is not healthy.
struct UncheckedTensors {
  std::vector<std::string> warnings;  // one for each kind
  bool hides_result = false;          // a loss, gradient, parameter or output is among them, so there can be no verdict
};

UncheckedTensors find_unchecked(const Trace& trace);

}  // namespace opscope
