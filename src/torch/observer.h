#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Starts or stops reporting the ops of all threads to the core.
void observe(const adapter::Core& core, bool on);

// As in adapter::Framework.
bool pause(adapter::OpStart* start) noexcept;
void resume() noexcept;

}  // namespace opscope::torch_adapter
