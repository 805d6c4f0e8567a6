#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Starts or stops telling the core of the CPU allocator's blocks. One that it was told of reports its end regardless.
void observe_allocator(const adapter::Core& core, bool on);

// `storage` is a watched c10::StorageImpl.
adapter::Extent measure_storage(void* storage) noexcept;

}  // namespace opscope::torch_adapter
