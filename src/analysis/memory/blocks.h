#pragma once

#include <limits>
#include <vector>

#include "analysis/memory/memory_use.h"
#include "trace/trace.h"

namespace opscope {

// One stretch of memory, from its allocation to its release.
struct MemoryBlock {
  static constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

  Allocation made;  // as last amended
  std::uint64_t end_ns = kNever;
  std::uint64_t end_step = kNever;
  bool predates_recording = false;

  // Filled in by classify().
  MemoryCategory category = MemoryCategory::kOther;
  bool is_kept_for_backward = false;
  const Value* value = nullptr;  // the first in it
  std::string_view name;         // of the tensor that it is, or is the gradient of
  std::string_view module;

  bool is_alive_at(std::uint64_t time_ns) const { return made.time_ns <= time_ns && time_ns < end_ns; }
};

// Stands for all devices. In a dry run, fake and real tensors stand for those of one.
inline constexpr TextId kAnyDevice = 0;

// The blocks of one device, in order of their start. `alive` are those that earlier steps have left.
std::vector<MemoryBlock> find_blocks(const Trace& trace, TextId device, std::vector<MemoryBlock> alive = {});

// When each backward pass began, in order.
struct BackwardStart {
  std::uint64_t time_ns = 0;
  std::uint64_t step = 0;
};
std::vector<BackwardStart> find_backward_starts(const Trace& trace);

// Tells what each block holds, from the names that it has and from the ops that wrote and read it.
void classify(const Trace& trace, std::vector<MemoryBlock>& blocks);

// As far as the allocation says, should its op not be in the trace.
Op op_of(const Trace& trace, const Allocation& allocation);

}  // namespace opscope
