#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// The functions through which this core reaches memory and devices.
adapter::Devices connect_devices(const adapter::Core& core);

// Starts or stops telling it of what allocators do.
void observe_devices(bool on);

}  // namespace opscope::torch_adapter
