#pragma once

#include <vector>

#include "trace/trace.h"

namespace opscope {

// For Trace::model_outputs, in order of id.
std::vector<ValueId> find_model_outputs(const Trace& trace);

}  // namespace opscope
