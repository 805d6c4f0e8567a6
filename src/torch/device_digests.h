// Digests that are computed where their tensor lives. The functions are those of adapter::Devices.
#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

bool start_digest(const adapter::Core& core, const device::Job& job, const char* device) noexcept;
void flush_digests(const adapter::Core& core) noexcept;
adapter::Arrival take_digest(const adapter::Core& core, device::Sums& sums) noexcept;
void drop_digests() noexcept;

}  // namespace opscope::torch_adapter
