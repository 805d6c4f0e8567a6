#pragma once

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Starts or stops telling the core of the CPU allocator's blocks. One that it was told of reports its end regardless.
void observe_allocator(const adapter::Core& core, bool on);

// `storage` is a watched c10::StorageImpl.
adapter::Extent measure_storage(void* storage) noexcept;

// While one exists, this thread's blocks are opscope's own and not the program's.
struct UnreportedAllocations {
  static inline thread_local int depth = 0;

  UnreportedAllocations() { ++depth; }
  UnreportedAllocations(const UnreportedAllocations&) = delete;
  UnreportedAllocations& operator=(const UnreportedAllocations&) = delete;
  ~UnreportedAllocations() { --depth; }
};

}  // namespace opscope::torch_adapter
