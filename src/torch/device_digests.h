// Finds the lane on which a tensor is digested where it lives. The functions are those of adapter::Devices.
#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

class DigestLane;

DigestLane* current_lane(const adapter::Core& core, const char* device) noexcept;
bool is_capturing(const adapter::Core& core, const char* device) noexcept;

}  // namespace opscope::torch_adapter
