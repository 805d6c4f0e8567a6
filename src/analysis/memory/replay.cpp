#include "analysis/memory/replay.h"

namespace opscope {

const MemoryBlock* follow_steps(std::span<const MemoryBlock> blocks, StepRange range, std::vector<StepMemory>& steps,
                                std::optional<std::uint64_t> after_ns) {
  const MemoryBlock* at_peak = nullptr;
  std::uint64_t peak = 0;
  replay(blocks, [&](const MemoryBlock& block, bool is_allocation, const CategoryBytes& live) {
    const Allocation& made = block.made;
    const bool was_there_before =
        block.predates_recording || made.kind == AllocationKind::kCarried || made.time_ns <= after_ns;
    if (!is_allocation || was_there_before || !range.contains(made.step)) return;
    const MemorySample sample{made.time_ns, made.phase, live};
    if (steps.empty() || steps.back().step < made.step) {
      MemorySample& start = steps.emplace_back(StepMemory{made.step, sample, sample}).start;
      start.time_ns -= 1;
      start.bytes[block.category] -= made.bytes;
    }
    if (live.total() > steps.back().peak.bytes.total()) steps.back().peak = sample;
    if (at_peak == nullptr || live.total() > peak || (live.total() == peak && made.step > at_peak->made.step)) {
      at_peak = &block;
      peak = live.total();
    }
  });
  return at_peak;
}

}  // namespace opscope
