#pragma once

#include <optional>
#include <queue>
#include <span>
#include <vector>

#include "analysis/memory/blocks.h"

namespace opscope {

// Plays the blocks through in order of time. Calls visit(block, is_allocation, live bytes just after).
template <class Visit>
void replay(std::span<const MemoryBlock> blocks, const Visit& visit) {
  const auto ends_later = [](const MemoryBlock* a, const MemoryBlock* b) { return a->end_ns > b->end_ns; };
  std::priority_queue<const MemoryBlock*, std::vector<const MemoryBlock*>, decltype(ends_later)> alive;
  CategoryBytes live;
  const auto release_until = [&](std::uint64_t time_ns) {
    for (; !alive.empty() && alive.top()->end_ns <= time_ns; alive.pop()) {
      live[alive.top()->category] -= alive.top()->made.bytes;
      visit(*alive.top(), false, live);
    }
  };
  for (const MemoryBlock& block : blocks) {
    release_until(block.made.time_ns);
    alive.push(&block);
    live[block.category] += block.made.bytes;
    visit(block, true, live);
  }
  release_until(MemoryBlock::kNever - 1);
}

// Adds the start and the peak of each step, from the blocks made after `after_ns`. Returns the block that made the
// highest peak. Of equal steps the later is taken, which is the more typical.
const MemoryBlock* follow_steps(std::span<const MemoryBlock> blocks, StepRange range, std::vector<StepMemory>& steps,
                                std::optional<std::uint64_t> after_ns = {});

}  // namespace opscope
