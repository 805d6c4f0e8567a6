// Tells the core what the caching allocator of a device does, by the tracker that it offers for this. Its blocks keep
// their deleter, and neither the profiler nor the program's memory history is touched.
#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Returns whether the device's allocator reports from now on. Calls must not overlap.
bool follow_allocator(const adapter::Core& core, const char* device) noexcept;

// While this is off, the core hears only of the end of blocks that it was told of.
void observe_device_allocators(bool on);

}  // namespace opscope::torch_adapter
