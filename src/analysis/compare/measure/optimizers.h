// What the recorded optimizers let a comparison expect of updates.
#pragma once

#include "trace/trace.h"

namespace opscope {

// Whether one divides by the size of its gradients, as Adam does.
bool has_adaptive_optimizer(const Trace& trace);

// These two pass over what only chooses a kernel, and are false where either run's settings are unknown.
bool optimizers_differ(const Trace& reference, const Trace& candidate);  // in their types or defaults
bool update_settings_differ(const Trace& reference, const Trace& candidate, std::uint64_t step);

}  // namespace opscope
