#pragma once

#include "opscope/adapter_devices.h"

namespace opscope {

// The part of core_table() that concerns memory and devices.
adapter::DeviceCore device_table();

}  // namespace opscope
