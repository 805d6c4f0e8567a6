#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Starts or stops reporting the ops of all threads to the core.
void observe(const adapter::Core& core, bool on);

}  // namespace opscope::torch_adapter
