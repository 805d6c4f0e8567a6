// What the framework's allocator has done since the recorder last looked. Any thread may add to it at any time, also
// one that is exiting, and that costs no more than a few stores.
#pragma once

#include <vector>

#include "trace/records.h"

namespace opscope {

// Where in the program memory was asked for.
struct MemoryOrigin {
  OpId op = 0;
  StackId stack = 0;
  ModuleId module = 0;
  OpTypeId op_type = 0;
  Phase phase = Phase::kForward;

  static MemoryOrigin of(const Op& op) { return {op.id, op.stack, op.module, op.type, op.phase}; }
};

struct AllocatorEvent {
  const void* address = nullptr;  // null if the request was refused
  std::uint64_t bytes = 0;        // 0 for a release
  const char* device = nullptr;   // null for the host
  const Op* open_op = nullptr;    // on the thread that asked; compared, never followed
  MemoryOrigin origin;
  StorageId storage = 0;  // these two are filled in by the recorder
  void* storage_handle = nullptr;
  bool is_from_worker = false;  // a thread that runs parts of other threads' ops
};

void log_allocator_event(const AllocatorEvent& event) noexcept;

// Replaces `events` by those that were logged since the last call, in order.
void take_allocator_events(std::vector<AllocatorEvent>& events);
bool has_allocator_events() noexcept;

}  // namespace opscope
