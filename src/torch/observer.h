#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Starts or stops reporting the ops of all threads to the core.
void observe(const adapter::Core& core, bool on);

// As in adapter::Framework.
bool begin_region(const adapter::Region* region) noexcept;
void end_region(void* const* outputs, std::size_t count, bool threw) noexcept;

}  // namespace opscope::torch_adapter
