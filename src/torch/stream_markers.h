// Tells how far a device has come. The functions are those of adapter::Framework.
#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

void* mark_stream(const char* device) noexcept;
bool pass_marker(const adapter::Core& core, void* marker) noexcept;

}  // namespace opscope::torch_adapter
